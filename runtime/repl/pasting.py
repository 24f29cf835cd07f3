"""Images that are dropped on the terminal, or pasted from the clipboard."""

import io
import os
import shlex
import subprocess
from urllib.parse import unquote, urlsplit

from inhouse.hardware.errors import Problem
from inhouse.runtime.repl import mentions
from inhouse.runtime.session import attached_images

MOST_CHARACTERS = 20_000
"""A longer paste is not taken for a list of files."""


def pasted(text: str) -> str:
    """Return what a paste adds to the message. A terminal pastes a dropped file's path, which becomes a mention."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    paths = _dropped_images(text) if len(text) <= MOST_CHARACTERS else []
    return f" {' '.join(map(mentions.written, paths))} " if paths else text  # A mention must follow a space.


def from_clipboard() -> str:
    """Return what stands for the clipboard's image in a message, or raise a Problem."""
    from PIL import ImageGrab

    try:
        picture = ImageGrab.grabclipboard()
        if picture is None or isinstance(picture, list):  # Only Windows gives a list.
            raise Problem("The clipboard has no image.", "To paste text, use the terminal's own key.")
        picture.save(data := io.BytesIO(), "png")
    except (NotImplementedError, OSError, subprocess.SubprocessError) as error:
        raise Problem("The clipboard cannot be read.", "Install wl-clipboard or xclip, or type @FILE.") from error
    return f"{attached_images.hold(data.getvalue())} "


def _dropped_images(text: str) -> list[str]:
    """Return the images' files that the text consists of: bare, quoted, escaped or as URIs. Otherwise return none."""
    try:
        words = [text.strip()] if os.path.isfile(text.strip()) else shlex.split(text)
        paths = [unquote(urlsplit(word).path) if word.startswith("file://") else word for word in words]
    except ValueError:
        return []
    are_images = all(path.startswith("/") and attached_images.is_image_name(path) for path in paths)
    return paths if are_images and all(map(os.path.isfile, paths)) else []
