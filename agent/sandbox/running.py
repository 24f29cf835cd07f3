"""A command's process, held to the limits on memory and processes until it ends."""

import concurrent.futures
import contextlib
import subprocess
import threading
from typing import IO, Any

import psutil

from inhouse.agent.rules.rule import SandboxSettings
from inhouse.agent.sandbox.tiers.base import Launch
from inhouse.agent.sandbox.view import SandboxView
from inhouse.agent.sandbox.writes import ThreadTracer

Stream = int | IO[Any] | None
WATCH_SECONDS = 0.25
GRACE_SECONDS = 10


class Running:
    def __init__(self, launch: Launch, view: SandboxView | None, stdin: Stream, stdout: Stream, stderr: Stream) -> None:
        """Start the process. Without a view there are no limits, and the launch names its folder."""
        self._launch = launch
        self.writes = launch.writes
        tracer = ThreadTracer(launch.writes) if launch.traces_starter else None
        self._lock = threading.Lock()
        self._over = threading.Event()
        self.exceeded = ""
        """The limit for which it was stopped, if it was."""
        started = concurrent.futures.Future[subprocess.Popen[bytes]]()

        def live() -> None:
            """Start the process and wait for it, since the kernel ends bubblewrap with the thread that started it."""
            try:
                if tracer:
                    tracer.attach()
                process = subprocess.Popen(
                    launch.command,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=launch.folder or (view.root if view else None),
                    env=launch.environment,
                    pass_fds=launch.descriptors,
                    start_new_session=True,
                )
                started.set_result(process)
                process.wait()
            except Exception as error:
                started.set_exception(error)
            finally:
                try:
                    launch.after()
                finally:
                    if launch.lifeline:
                        launch.lifeline.close()
                    self._over.set()

        threading.Thread(target=live, daemon=True).start()
        self.process = started.result()
        if view and launch.is_limited:
            threading.Thread(target=self._watch, args=[view.settings], daemon=True).start()

    def wait(self, seconds: float | None = None) -> int | None:
        """Return the exit status, as a shell gives it, once nothing of the process is left, or None after `seconds`."""
        if not self._over.wait(seconds):
            return None
        return self.process.returncode if self.process.returncode >= 0 else 128 - self.process.returncode

    def stop(self) -> None:
        with self._lock:
            if self.process.returncode is None:
                with contextlib.suppress(ProcessLookupError, ChildProcessError, psutil.NoSuchProcess):
                    self._launch.end(self.process.pid)
            if not self._over.wait(GRACE_SECONDS):
                self.process.kill()

    def _watch(self, limits: SandboxSettings) -> None:
        """Stop the process when it passes a limit.

        A cgroup is seldom the user's to make, and a limit on address space breaks Java and Node.
        """
        while not self._over.wait(WATCH_SECONDS):
            with contextlib.suppress(psutil.Error):
                if exceeded := _exceeded(psutil.Process(self.process.pid).children(recursive=True), limits):
                    self.exceeded = exceeded
                    self.stop()


def _exceeded(processes: list[psutil.Process], limits: SandboxSettings) -> str:
    if len(processes) > limits.processes:
        return f"{limits.processes:,} processes"
    # Shared pages count many times over in the first figure, but the second is slow to get.
    if all(sum(_bytes(process, exact) for process in processes) > limits.memory_mib * 2**20 for exact in (False, True)):
        return f"{limits.memory_mib:,} MiB of memory"
    return ""


def _bytes(process: psutil.Process, exact: bool) -> int:
    with contextlib.suppress(psutil.Error):
        if exact:
            with contextlib.suppress(psutil.AccessDenied, AttributeError):
                return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0
