"""Following a command's whole process tree, and stopping each thread at the calls that touch a network.

A filter picks those calls, so that the rest run at full speed. But a later filter, such as the Landlock tier's, can
answer a call before ours reports it. So a thread that has one is stopped at every call, which comes before any filter.
"""

import contextlib
import errno
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.runtime.audit import kernel
from inhouse.runtime.audit.addresses import proxy_ports
from inhouse.runtime.audit.kernel import SystemCall, ptrace
from inhouse.runtime.audit.recording import Recording

ONCE_TRACED = ("/bin/sh", "-c", 'read _ && exec "$@" </dev/null', "sh")


def require() -> None:
    if sys.platform != "linux" or not kernel.NAMES:
        raise Problem(
            "The audit cannot watch processes here, so it can vouch for nothing. It needs Linux on x86-64 or ARM64. "
            "macOS shows a program's connections only to root, and makes its look-ups in a service of the system's.",
            "Audit the same version on Linux. Here, set offline = true, and watch with a firewall of your own.",
        )


@contextlib.contextmanager
def watching(variables: Mapping[str, str], folder: Path) -> Iterator["Tracer"]:
    """Yield a tracer. Whatever its commands leave running is watched until the block ends, and ended then.

    The thread must have no other child meanwhile.
    """
    require()
    tracer = Tracer(variables, folder)
    try:
        yield tracer
    finally:
        tracer.end_all()


def _refused(cause: str) -> Problem:
    return Problem(
        f"The audit cannot watch processes here, so it can vouch for nothing: {cause}.",
        "It needs Linux 5.3 or later, kernel.yama.ptrace_scope at 0 or 1, and no debugger or strace -f around it.",
    )


class Tracer:
    def __init__(self, variables: Mapping[str, str], folder: Path) -> None:
        self.recording = Recording(proxy_ports(variables))
        self._variables = variables
        self._folder = folder
        self._usual_filters: bytes | None = None
        self._is_stepped: dict[int, bool] = {}
        """For every live thread, this says whether it is stopped at every call."""
        self._entered: dict[int, SystemCall] = {}

    def run(self, command: Sequence[str], output: int = 2) -> int:
        """Run a command under watch, and return its exit status."""
        try:
            process = subprocess.Popen(
                [*ONCE_TRACED, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                cwd=self._folder,
                env=self._variables,
                start_new_session=True,
                preexec_fn=kernel.stop_at_watched_calls,
            )
        except subprocess.SubprocessError as error:
            raise _refused("seccomp is not available") from error
        assert process.stdin
        with process.stdin:
            self._usual_filters = _filters(process.pid)
            self._is_stepped[process.pid] = False
            try:
                ptrace(kernel.SEIZE, process.pid, 0, kernel.OPTIONS)
            except OSError as error:
                raise _refused(f"ptrace is refused ({error.strerror})") from error
            process.stdin.write(b"\n")
        process.returncode = self._follow(process.pid)
        return process.returncode

    def _follow(self, root: int) -> int:
        while True:
            thread, status = os.waitpid(-1, kernel.ANY_TRACEE)
            if os.WIFSTOPPED(status):
                with contextlib.suppress(ProcessLookupError):  # Killed meanwhile, and so its call is never made.
                    self._stopped(thread, os.WSTOPSIG(status), status >> 16)
                continue
            self._forget(thread)
            if thread == root:
                return os.waitstatus_to_exitcode(status)

    def end_all(self) -> None:
        doomed = list(self._is_stepped)
        with contextlib.suppress(ChildProcessError):
            while True:
                for thread in doomed:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(thread, signal.SIGKILL)
                thread, status = os.waitpid(-1, kernel.ANY_TRACEE)
                doomed = [thread] if os.WIFSTOPPED(status) else []

    def _stopped(self, thread: int, number: int, event: int) -> None:
        if thread not in self._is_stepped:
            self._is_stepped[thread] = self._usual_filters is None or _filters(thread) != self._usual_filters
        if event == kernel.STOP_EVENT and number != signal.SIGTRAP:
            ptrace(kernel.LISTEN, thread)  # It stays stopped until SIGCONT, as it would without us.
            return
        if event == kernel.EXEC_EVENT:
            former = kernel.former_id(thread)
            if former != thread:
                self._is_stepped[thread] = self._is_stepped[former]
                self._forget(former)
            self.recording.started(thread)
        elif event == kernel.SECCOMP_EVENT or number == kernel.CALL_STOP:
            self._calling(thread)
        passed_on = 0 if event or number == kernel.CALL_STOP else number
        ptrace(kernel.STEP if self._is_stepped[thread] else kernel.CONTINUE, thread, 0, passed_on)

    def _calling(self, thread: int) -> None:
        try:
            call = kernel.call_of(thread)
        except OSError as error:
            if error.errno == errno.ESRCH:
                raise
            raise _refused("the kernel does not tell a call's arguments") from error
        if call.stage == "exit":
            if entered := self._entered.pop(thread, None):
                self.recording.returned(thread, entered, call.result)
        elif call.stage == "entry" or thread not in self._entered:
            if call.stage == "entry":
                self._entered[thread] = call
            if call.name == "seccomp" or (call.name == "prctl" and call.arguments[0] == kernel.PR_SET_SECCOMP):
                self._step_process_of(thread)
            elif call.name:
                self.recording.called(thread, call)

    def _step_process_of(self, thread: int) -> None:
        """Stop each of the process's threads at every call, since a filter can be put on all of them at once."""
        for each in (int(task.name) for task in Path(f"/proc/{thread}/task").iterdir()):
            self._is_stepped[each] = True
            if each != thread:
                with contextlib.suppress(ProcessLookupError):
                    ptrace(kernel.INTERRUPT, each)

    def _forget(self, thread: int) -> None:
        self._is_stepped.pop(thread, None)
        self._entered.pop(thread, None)


def _filters(thread: int) -> bytes | None:
    """Return the line that says how many filters the thread has, or None before Linux 5.9, which does not say."""
    lines = Path(f"/proc/{thread}/status").read_bytes().splitlines()
    return next((line for line in lines if line.startswith(b"Seccomp_filters:")), None)
