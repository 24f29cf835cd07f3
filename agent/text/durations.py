"""Timeouts in files that were written for other programs, of which some mean seconds and some milliseconds."""

DAY = 86400


def timeout_seconds(timeout: float) -> float:
    """Return a timeout of either unit in seconds.

    A round number from 5000 on is milliseconds, as is one that would be more than a day. In doubt it is seconds,
    since to wait too long does less harm than to stop too soon.
    """
    is_milliseconds = timeout > DAY or (timeout >= 5000 and timeout % 1000 == 0)
    return min(timeout / 1000, DAY) if is_milliseconds else timeout
