"""How a server can fail, and which failures are worth waiting out."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator

import httpx2

from inhouse.hardware.errors import Problem
from inhouse.models.fetching.retries import LONGEST_WAIT, is_busy, retry_after
from inhouse.serving.chat import ContextFull

OVERFLOW = re.compile(
    r"context[ _](length|size|window)|\bn_ctx\b|maximum model length|prompt is too long", re.IGNORECASE
)
CALL_NOT_PARSED = re.compile(r"(error parsing|failed to parse) (tool call|input at)", re.IGNORECASE)
NO_IMAGES = re.compile(r"\b(images?(_url)?|multi-?modal|vision)\b", re.IGNORECASE)
CHECK_THE_URL = "Check that the server is running, and that --endpoint is its base URL, which usually ends in /v1."
NAME_THE_MODEL = f"{CHECK_THE_URL} Name its model with --model."
BACK_OFF = (0.5, 1, 2, 4, 8, 15, 30, 30)
"""The seconds to wait before each further try."""
SHOWN_CHARACTERS = 300


class Busy(Problem):
    """The server cannot answer just now."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause, "Look at the server's log. Once it is well, go on with: inhouse resume")
        self.seconds = seconds
        """How long it has asked to be left alone."""


class BadRequest(Problem):
    """The server objects to something in the request."""

    def __init__(self, cause: str, answer: str) -> None:
        super().__init__(cause, NAME_THE_MODEL)
        self.answer = answer


class ImagesRefused(Problem):
    """The server takes no images, or not these."""


class UnreadableCall(Exception):
    """The server could not parse the model's call, which is the model's fault."""


class Retries:
    """The waits between the tries of one request."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._waits = iter(BACK_OFF)

    async def wait(self, busy: Busy) -> None:
        """Wait before the next try, or raise `busy` if there is to be none."""
        back_off = next(self._waits, None)
        if back_off is None or busy.seconds > LONGEST_WAIT:
            raise busy
        seconds = max(back_off, busy.seconds)
        self._tell(f"{busy.cause.rstrip('.')}. Trying again in {seconds:.3g} s.")
        await asyncio.sleep(seconds)


def shown(url: httpx2.URL) -> httpx2.URL:
    """Return the address without its password."""
    return url.copy_with(userinfo=b"")


async def raise_for_status(response: httpx2.Response) -> None:
    if not response.is_success:
        await response.aread()
        raise failure(response, response.status_code, f"HTTP {response.status_code} {response.text.strip()}")


def failure(response: httpx2.Response, status: int, answer: str) -> Exception:
    """Return the exception for an error. One that comes within a stream has a status of its own, or none."""
    url = shown(response.url)
    cause = f"{url} answered: {answer[:SHOWN_CHARACTERS]}"
    if status in (401, 403):  # The body is left out: servers quote the key in it.
        return Problem(f"{url} wants a valid key (HTTP {status}).", "Put it in INHOUSE_ENDPOINT_KEY.")
    if CALL_NOT_PARSED.search(answer[:SHOWN_CHARACTERS]):
        return UnreadableCall(answer[:SHOWN_CHARACTERS])
    if status != 429 and OVERFLOW.search(answer[:SHOWN_CHARACTERS]):
        return ContextFull(cause)
    has_images = b'"type": "image_url"' in response.request.content
    if has_images and status in (400, 404, 415, 422, 500) and NO_IMAGES.search(answer[:SHOWN_CHARACTERS]):
        return ImagesRefused(cause, NAME_THE_MODEL)
    if is_busy(status):
        return Busy(cause, retry_after(response))
    if status in (400, 422):
        return BadRequest(cause, answer)
    return Problem(cause, NAME_THE_MODEL)


@contextlib.contextmanager
def explained(client: httpx2.AsyncClient, was_reached: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Turn a failed connection or a malformed answer into a Problem.

    A server that was reached before may only be restarting, and so counts as busy.
    """
    url = shown(client.base_url)
    try:
        yield
    except httpx2.HTTPError as error:
        cause = f"No answer from {url}: {str(error).rstrip('.') or type(error).__name__}."
        if was_reached():
            raise Busy(cause) from error
        raise Problem(cause, CHECK_THE_URL) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Problem(f"{url} did not answer as an OpenAI-compatible server does.", CHECK_THE_URL) from error
