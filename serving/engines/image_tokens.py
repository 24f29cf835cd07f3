"""Images among a prompt's tokens.

An image stands in the prompt as one id for each token that it takes. So lengths and common prefixes of prompts are
right without any knowledge of images.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Image
from inhouse.serving.wire import Json, image_json


@dataclass(frozen=True)
class ImagePiece:
    """An image with its bytes, among the pieces of text that an engine tokenises."""

    image: Image
    data: bytes = field(repr=False)


Piece = str | ImagePiece


class ImageToken(int):
    """One of an image's tokens. Its value is negative, and follows from the image's digest."""

    piece: ImagePiece
    count: int
    """How many tokens the whole image takes."""


class ImageTokenizer:
    """Learns how many tokens an image takes, by having the engine count messages that show it once and twice."""

    def __init__(self, count: Callable[[list[Json]], Awaitable[int]]) -> None:
        self._count = count
        self._counts: dict[tuple[int, int], int] = {}

    async def tokenize(self, piece: ImagePiece) -> list[int]:
        size = (piece.image.width, piece.image.height)
        if size not in self._counts:
            part = image_json(piece.image, piece.data)
            one, two = [await self._count([{"role": "user", "content": [part] * times}]) for times in (1, 2)]
            self._counts[size] = two - one
        token = ImageToken(-1 - int(piece.image.digest[:15], 16))
        token.piece = piece
        token.count = self._counts[size]
        return [token] * token.count


async def tokenize_pieces(
    pieces: Sequence[Piece], texts: Callable[[list[str]], Awaitable[list[int]]], images: ImageTokenizer | None
) -> list[int]:
    """Return the tokens of all `pieces`. Neighbouring texts are tokenised in one call."""
    ids = []
    waiting: list[str] = []
    for piece in pieces:
        if isinstance(piece, str):
            waiting.append(piece)
        elif images:
            ids += await texts(waiting) + await images.tokenize(piece)
            waiting = []
        else:
            raise Problem("The engine that is loaded cannot see images.", "Try again. For why, run: inhouse plan")
    return ids + await texts(waiting)


def has_images(ids: Sequence[int]) -> bool:
    return ImageToken in map(type, ids)


def runs_of(ids: Sequence[int]) -> Iterator[list[int] | ImagePiece]:
    """Yield the runs of ordinary tokens and the images between them."""
    for _, group in groupby(ids, key=lambda token: isinstance(token, ImageToken) and token):
        run = list(group)
        first = run[0]
        if isinstance(first, ImageToken):
            yield from [first.piece] * (len(run) // first.count)
        else:
            yield run
