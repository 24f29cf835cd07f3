"""inhouse acp and inhouse mcp serve"""

import asyncio
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import absolute, locate
from inhouse.runtime.config.settings import load


def acp(flags: Mapping[str, object], check: str | None, *, yes: bool) -> None:
    from inhouse.runtime.acp.agent import EditorAgent

    paths = locate()
    load(paths.settings, **flags)
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in (os.fstat(0).st_mode, os.fstat(1).st_mode)):
        remedy = "Give it to your editor as an agent's command. To talk to the agent here, run: inhouse"
        raise UsageProblem("inhouse acp speaks to an editor, through pipes.", remedy)
    asyncio.run(EditorAgent(paths, flags, check=check, yes=yes).serve())


def mcp(folder: Path, flags: Mapping[str, object], *, yes: bool) -> None:
    from inhouse.runtime.mcp_server.server import FolderServer

    paths = locate()
    settings = load(paths.settings, **flags)
    folder = absolute(folder).resolve()
    sandbox.require(folder, paths)
    asyncio.run(FolderServer(folder, paths, settings, yes=yes).server().run_stdio_async())
