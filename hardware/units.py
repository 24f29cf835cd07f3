"""Sizes as people read them. A bundle's installer uses this before any package is installed."""

import math


def in_units(size: int) -> str:
    if size < 2**20:
        return f"{math.ceil(size / 2**10)} KiB"
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
