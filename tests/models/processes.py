import time

import psutil


def survivors(processes, seconds=30):
    """Those that still run after a generous wait. One that is dead, but that nobody has reaped, does not."""
    deadline = time.monotonic() + seconds
    while (running := list(filter(_runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return running


def _runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
