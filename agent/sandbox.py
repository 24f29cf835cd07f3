"""Running commands under bubblewrap: the workspace writable, little else in view, and no network."""

import asyncio
import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.clipping import clip
from inhouse.agent.mounts import mounts
from inhouse.agent.workspace import Workspace
from inhouse.hardware import bubblewrap

PASSED_ON = re.compile(
    "PATH|USER|LOGNAME|TERM|TZ|LANG|LANGUAGE|LC_[A-Z]+|CI|NO_COLOR|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|LD_LIBRARY_PATH"
    "|(PYENV|RBENV)_(ROOT|VERSION)|NVM_DIR|NODE_PATH|JAVA_HOME|GOROOT|RUSTUP_(HOME|TOOLCHAIN)"
)
"""Any other variable might be a secret."""


@dataclass(frozen=True)
class Result:
    status: int | None
    """None after a timeout."""
    output: str


class Sandbox:
    def __init__(self, workspace: Workspace, environment: Mapping[str, str]) -> None:
        bubblewrap.require()
        self.workspace = workspace
        self.environment = {
            **{name: value for name, value in environment.items() if PASSED_ON.fullmatch(name)},
            "HOME": environment.get("HOME") or str(Path.home()),
            # Python trusts a cached module of the same size and second, and so can miss a quick edit.
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self._mounts = mounts(workspace, self.environment)

    def wrap(self, command: Sequence[str]) -> list[str]:
        """The program to start, with `environment`, to run `command` inside."""
        inside = [*self._mounts, *bubblewrap.KERNEL_FILES, "--remount-ro", "/", "--chdir", str(self.workspace.root)]
        return ["bwrap", *bubblewrap.ISOLATION, *inside, "--", *command]

    async def run(self, command: Sequence[str], seconds: float, characters: int) -> Result:
        """Whatever the command started ends with it. Long output is cut to its head and tail."""
        process = await asyncio.create_subprocess_exec(
            *self.wrap(command),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=self.environment,
            start_new_session=True,
        )
        assert process.stdout
        kept, omitted, status, end = bytearray(), 0, None, 4 * characters
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while data := await process.stdout.read(2**16):
                        kept += data
                        omitted += max(0, len(kept) - 2 * end)
                        del kept[end:-end]
                    status = await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()  # The pipe closes when the last process inside has gone.
        return Result(status, clip(kept.decode(errors="replace"), characters, omitted))
