"""The images in a client's request. They come in its body: an image's URL is never fetched."""

import base64
import hashlib
import threading
from collections import OrderedDict

from inhouse.runtime.api.errors import too_long
from inhouse.serving.chat import Image
from inhouse.serving.images import BadImage, prepare_image

MAX_IMAGES = 200
KEPT_BYTES = 64 * 2**20


class RecentImages:
    """The images that were prepared last, since a client sends its whole history with every request."""

    def __init__(self) -> None:
        self._kept = OrderedDict[bytes, tuple[Image, bytes]]()
        self._lock = threading.Lock()  # It also keeps several large pictures from being decoded at once.

    def prepared(self, data: bytes) -> tuple[Image, bytes]:
        key = hashlib.sha256(data).digest()
        with self._lock:
            found = self._kept.pop(key) if key in self._kept else prepare_image(data)
            self._kept[key] = found
            while sum(len(kept) for _, kept in self._kept.values()) > KEPT_BYTES:
                self._kept.popitem(last=False)
        return found


class RequestImages:
    """The images of one request, for a model that sees."""

    def __init__(self, recent: RecentImages) -> None:
        self._recent = recent
        self._bytes: dict[Image, bytes] = {}
        self._count = 0

    def add(self, source: str) -> Image:
        """Take in an image that is given in base64 or as a data URL. Raise BadImage if it cannot be shown."""
        self._count += 1
        if self._count > MAX_IMAGES:
            raise too_long(f"There are more than the limit of {MAX_IMAGES} images.")
        encoded = source.partition(";base64,")[2] if source.startswith("data:") else source
        try:
            data = base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            data = b""
        if not data:
            raise BadImage("The image is not in base64, and no URL or file is ever fetched.", "Send its bytes.")
        image, self._bytes[image] = self._recent.prepared(data)
        return image

    def bytes_of(self, image: Image) -> bytes:
        return self._bytes[image]
