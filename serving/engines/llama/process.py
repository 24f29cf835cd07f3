"""Starting llama-server, or the worker, which speaks its protocol."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.serving.engines.llama.client import LlamaServer
from inhouse.serving.engines.llama.options import OLDEST_BUILD
from inhouse.serving.engines.process import running
from inhouse.serving.engines.protocol import UnsupportedBuild

UNKNOWN_OPTION = re.compile(r"error: invalid argument: (--[\w-]+)")
"""How llama-server refuses an option. Its version is no guide: one built outside a full clone is build 0 or 1."""


@contextlib.asynccontextmanager
async def serve(
    server: Path, options: Sequence[str], variables: Mapping[str, str] = {}, name: str = "llama-server"
) -> AsyncIterator[LlamaServer]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            process = await stack.enter_async_context(running(name, [server, *options, "--host"], variables))
        except Problem as problem:
            if unknown := UNKNOWN_OPTION.search(problem.cause):
                raise _unsupported(server, unknown[1]) from problem
            raise
        properties = (await process.client.get("/props")).json()
        yield LlamaServer(process, properties["default_generation_settings"]["n_ctx"])


def _unsupported(server: Path, option: str) -> UnsupportedBuild:
    return UnsupportedBuild(
        f"{server} does not know the option {option}. inhouse needs llama.cpp {OLDEST_BUILD} or later.",
        "Update it. Or unset INHOUSE_LLAMA_SERVER and the llama_server setting, if either names it, and run: "
        "inhouse engines install llama-server",
    )
