"""Waiting out a server that is busy."""

import contextlib
import email.utils
import time
from collections.abc import Callable
from typing import TypeVar

import httpx2

T = TypeVar("T")
BACK_OFF = (1, 2, 4, 8, 15, 30, 30)
"""The seconds to wait before each further try."""
LONGEST_WAIT = 600


def is_busy(status: int) -> bool:
    """Say whether an answer with this status may be different a little later."""
    return status in (408, 429) or (status >= 500 and status != 501)


def retry_after(response: httpx2.Response) -> float:
    """Return the seconds for which the server asks to be left alone, which it gives as a number or as a date."""
    header = response.headers.get("Retry-After", "")
    with contextlib.suppress(ValueError):
        return float(header)
    with contextlib.suppress(ValueError, OverflowError):
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def patiently(request: Callable[[], T], tell: Callable[[str], None]) -> T:
    """Return what `request` returns. While its server is busy, say so, wait and repeat it."""
    for back_off in BACK_OFF:
        try:
            return request()
        except httpx2.HTTPError as error:
            response = getattr(error, "response", None)  # The hub's library has a class of its own for a status.
            if response is None or not is_busy(response.status_code) or retry_after(response) > LONGEST_WAIT:
                raise
            seconds = max(back_off, retry_after(response))
            tell(f"{response.url.host} answered HTTP {response.status_code}. Trying again in {seconds:.0f} s.")
            time.sleep(seconds)
    return request()
