"""Carrying images through a dialect and a chat template, which know only text."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace

from inhouse.serving.chat import Message, Request
from inhouse.serving.engines.image_tokens import ImagePiece, Piece

MARK = secrets.token_hex(16)
"""The start of an image's stand-in. No text can hold it, since it never leaves this process."""
STAND_IN = re.compile(MARK + "([0-9a-f]{64})")


def with_stand_ins(messages: Sequence[Message]) -> list[Message]:
    """Return the messages with a stand-in for each image at the start of their text."""
    return [
        replace(message, text="".join(MARK + image.digest for image in message.images) + message.text)
        if message.images
        else message
        for message in messages
    ]


def with_images(pieces: Sequence[str], request: Request) -> list[Piece]:
    """Return the rendered pieces with each stand-in replaced by its image."""
    images = {image.digest: image for message in request.messages for image in message.images}
    result: list[Piece] = []
    for piece in pieces:
        first, *rest = STAND_IN.split(piece)
        result.append(first)
        for digest, text in zip(rest[::2], rest[1::2], strict=True):
            result += [ImagePiece(images[digest], request.image_bytes(images[digest])), text]
    return result
