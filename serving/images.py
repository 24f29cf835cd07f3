"""Turning a file's bytes into an image that a model can be shown. Pillow is imported only then."""

import hashlib
import io
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Image, Message

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".gif": "GIF", ".webp": "WEBP", ".bmp": "BMP"}
"""The formats that are read, by the extensions of their files."""
MAX_BYTES = 32 * 2**20
MAX_PIXELS = 64_000_000
SCALED_SIDE = 2048
SCALED_PIXELS = 1920 * 1080
"""A picture is scaled down until its longer side and its area are within these."""
CANNOT_SEE = "[An image was left out here, since this model cannot see images.]"


class BadImage(Problem):
    """The bytes are not a picture that a model can be shown."""


def prepare_image(data: bytes, name: str = "The image") -> tuple[Image, bytes]:
    """Return the picture in `data` as a model gets it: upright, scaled down, opaque and without its metadata.

    `name` is what a refusal calls it. If that has an image's extension, the content must be of that format.
    """
    from PIL import Image as Pillow
    from PIL import ImageOps, UnidentifiedImageError

    if len(data) > MAX_BYTES:
        raise BadImage(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB.", "Scale it down.")
    too_many_pixels = BadImage(f"{name} has more than the limit of {MAX_PIXELS:,} pixels.", "Scale it down or crop it.")
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of damaged metadata, and of many pixels.
            picture: Pillow.Image = Pillow.open(io.BytesIO(data), formats=sorted(set(FORMATS.values())))
            found = "JPEG" if picture.format == "MPO" else picture.format  # Phones add previews to a JPEG.
            if FORMATS.get(PurePath(name).suffix.lower(), found) != found:
                raise BadImage(f"{name} is really a {found} image.", "Rename it, so that its extension says so.")
            if picture.width * picture.height > MAX_PIXELS:
                raise too_many_pixels
            size = _scaled(*picture.size)
            picture.draft(None, size)  # A large JPEG is then decoded at a fraction of its size.
            if picture.mode.startswith("I"):  # Converting 16 bits of grey would turn nearly all of it white.
                picture = picture.point(lambda value: value / 256)
            picture = ImageOps.exif_transpose(picture.convert("RGBA").resize(size, Pillow.Resampling.LANCZOS))
    except Pillow.DecompressionBombError as error:
        raise too_many_pixels from error
    except UnidentifiedImageError as error:
        raise BadImage(f"{name} is not a PNG, JPEG, GIF, WebP or BMP image.", "Convert it to one of those.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise BadImage(f"{name} is cut short or damaged: {error}", "Save or copy it again.") from error
    opaque = Pillow.new("RGB", picture.size, "white")
    opaque.paste(picture, mask=picture)
    kind = "jpeg" if found == "JPEG" else "png"
    output = io.BytesIO()
    opaque.save(output, kind, quality=92)
    prepared = output.getvalue()
    return Image(hashlib.sha256(prepared).hexdigest(), f"image/{kind}", *opaque.size), prepared


def without_images(messages: Sequence[Message], note: str = CANNOT_SEE) -> tuple[Message, ...]:
    """Return the messages with `note` in the place of each image."""
    return tuple(
        replace(message, text="\n".join([*(note for _ in message.images), message.text]), images=())
        if message.images
        else message
        for message in messages
    )


def _scaled(width: int, height: int) -> tuple[int, int]:
    factor = min(1, SCALED_SIDE / max(width, height), (SCALED_PIXELS / (width * height)) ** 0.5)
    return max(1, round(width * factor)), max(1, round(height * factor))
