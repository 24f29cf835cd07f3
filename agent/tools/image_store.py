"""The images of a session, each kept once beside the log. Events and messages only refer to them."""

import base64
import re
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.workspace.disk import replace_file
from inhouse.serving.chat import Image

NAME = re.compile(r"image:([0-9a-f]{12})")
"""How the user and the model name an image that is no file of the project."""
FILE_NAME = re.compile(r"([0-9a-f]{64})-(\d+)x(\d+)\.(png|jpeg)")


def name_of(image: Image) -> str:
    return f"image:{image.digest[:12]}"


def data_url(image: Image, data: bytes) -> str:
    return f"data:{image.media_type};base64,{base64.b64encode(data).decode()}"


def described(image: Image) -> str:
    """Return the text that stands for an image in a tool's result."""
    return f"[An image of {image.width}x{image.height} pixels]"


@dataclass(frozen=True)
class ImageStore:
    """It writes to the session's own folder, which is deleted with the session, and also reads those of other turns."""

    sessions: Path
    session: str = ""
    """The session that it writes for. Without one, it only reads."""
    _found: dict[str, tuple[Image, Path]] = field(default_factory=dict, compare=False)

    def keep(self, image: Image, prepared: bytes) -> None:
        """Store what `prepare_image` has given."""
        assert self.session
        folder = self.sessions / self.session
        suffix = image.media_type.removeprefix("image/")
        file = folder / "images" / f"{image.digest}-{image.width}x{image.height}.{suffix}"
        if not file.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(file, prepared, 0o600)

    def has(self, image: Image) -> bool:
        return self._find(name_of(image)) is not None

    def read(self, image: Image) -> bytes:
        """Return the bytes of an image that the store has."""
        found = self.named(name_of(image))
        assert found
        return found[1]

    def named(self, name: str) -> tuple[Image, bytes] | None:
        """Return the image that has a name such as image:0123456789ab, with its bytes."""
        found = self._find(name)
        return (found[0], found[1].read_bytes()) if found else None

    def _find(self, name: str) -> tuple[Image, Path] | None:
        if name in self._found and self._found[name][1].exists():
            return self._found[name]
        if not (start := NAME.fullmatch(name)):
            return None
        for file in self.sessions.glob(f"*/images/{start[1]}*"):
            if parts := FILE_NAME.fullmatch(file.name):
                self._found[name] = Image(parts[1], f"image/{parts[4]}", int(parts[2]), int(parts[3])), file
                return self._found[name]
        return None
