"""Running the command in a fork of a process that has loaded its modules, which is most of what a start costs."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from inhouse.runtime.cli import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        __name__,
        "pytest",
        "wcmatch.glob",
        "inhouse.runtime.cli.arguments",
        "inhouse.runtime.cli.commands.run",
        "inhouse.runtime.cli.commands.resume",
    ]
)


def without_indexer():
    """Return a context in which a run starts no process to build the code index beside it.

    A scripted run ends, and kills that process, before it has loaded its modules. That is a third of the run's cost.
    """
    return mock.patch("inhouse.runtime.knowledge.indexing.in_background", contextlib.nullcontext)


def run(arguments, cwd, env, timeout):
    """Run the command as subprocess.run would, with captured output, a session of its own and no standard input."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("out", "err")]
        process = FORKS.Process(target=_be_the_command, args=(list(map(os.fsdecode, arguments)), cwd, env, outputs))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, "the command hangs"
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(file.read_bytes() for file in outputs))


def _be_the_command(arguments, cwd, env, outputs):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["inhouse", *arguments]
    tempfile.tempdir = None
    with without_indexer():
        main()
