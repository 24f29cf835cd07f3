"""The program's entry: every failure becomes one message and an exit status here."""

import errno
import gc
import io
import signal
import sys

INTERRUPTED = 130
OBJECTS_PER_COLLECTION = 50_000
"""How many new objects start a garbage collection.

At Python's usual rate, start-up keeps scanning the modules that it has just loaded.
"""


def main() -> None:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does, for a locale that is not UTF-8.
    try:
        status = _run()
    except BaseException as error:
        if not _from_ctrl_c(error):
            raise
        status = INTERRUPTED
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if status == INTERRUPTED and sys.argv[1:2] != ["serve"]:  # The server says itself what it has interrupted.
        print(
            "Interrupted. A run goes on with inhouse resume, a download, build or eval with the same command.",
            file=sys.stderr,
        )
    gc.freeze()  # Spares the exit a last collection.
    sys.exit(status)


def _from_ctrl_c(error: BaseException | None) -> bool:
    """Say whether Ctrl-C caused the error.

    Inside an import, Python and extension modules wrap it in errors of their own.
    """
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _from_ctrl_c(error.__cause__ or error.__context__)
    )


def _run() -> int | str | None:
    # Imported here, so that Ctrl-C is handled from the first moment.
    from inhouse.hardware.errors import Problem
    from inhouse.models.fetching.steps import DISK_REMEDY
    from inhouse.models.offline import keep_from_proxy
    from inhouse.models.shipped import offer_programs
    from inhouse.runtime.cli.arguments import app
    from inhouse.runtime.display.terminal import Terminal

    keep_from_proxy()
    offer_programs()
    try:
        app(prog_name="inhouse")
        return 0
    except SystemExit as stop:
        return stop.code
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = f"{error.strerror or error}: {error.filename}" if error.filename else f"{error.strerror or error}."
        problem = Problem(cause, DISK_REMEDY if full else "Check the path and its permissions, then try again.")
    except Problem as error:
        problem = error
    Terminal().problem(problem)
    return problem.exit_status
