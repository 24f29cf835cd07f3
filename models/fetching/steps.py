"""Long set-up work: programs run under a progress bar, and folders that appear whole or not at all."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from inhouse.hardware.errors import Problem
from inhouse.hardware.units import in_units
from inhouse.models.progress import Progress

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")
"""The command that runs pip, which unlike a downloader of our own knows the user's mirror, proxy and certificates."""
PIP_REMEDY = "Check the connection and pip's index settings, then run the command again."
DISK_REMEDY = "Free some space, or set INHOUSE_HOME to a folder on a larger disk, then run the command again."
SHARE_DONE = re.compile(r"\[ *(\d+)(?:%|/ *(\d+))\]|(\d+)%\|")
"""Matches a report of progress: make's "[ 42%]", the quantiser's "[ 7/218]" and tqdm's "42%|"."""


def run_step(title: str, command: Sequence[str | Path], progress: Progress, remedy: str) -> None:
    """Run `command` under a progress bar. If it fails, raise a Problem with the end of its output."""
    tail: deque[str] = deque(maxlen=12)
    with (
        progress.step(title) as advance,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        assert process.stdout
        try:
            for line in process.stdout:
                tail.append(line[:300].rstrip())
                if share := SHARE_DONE.search(line):
                    advance(int(share[1] or share[3]) / max(1, int(share[2] or 100)))
            process.wait()
        except BaseException:
            _end_group(process)
            raise
        if process.returncode:
            output = "\n".join(f"  {line}" for line in tail if line)
            cause = f"{title} failed with status {process.returncode}:\n{output}"
            raise Problem(cause, DISK_REMEDY if "No space left" in output else remedy)


def _end_group(process: "subprocess.Popen[str]") -> None:
    """End the process group.

    It is interrupted first, so that make deletes the object files that it has half written.
    """
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def making(folder: Path, progress: Progress) -> Iterator[Path | None]:
    """Yield an empty draft that becomes `folder` on success, or None if `folder` exists.

    Other processes that want the same folder wait until this one is done.
    """
    if folder.exists():
        yield None
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.note(f"Waiting for another inhouse process that is preparing {folder.name}.")
        lock.acquire()
    draft = folder.with_name(f".{folder.name}.draft")
    try:
        if folder.exists():
            yield None
            return
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()


def require_space(folder: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise Problem(f"{purpose} needs {in_units(size)}, but {folder} has {in_units(free)} free.", DISK_REMEDY)
