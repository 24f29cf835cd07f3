"""Starting llama-server, or the worker, which speaks its protocol."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from inhouse.serving.engines.llama.client import LlamaServer
from inhouse.serving.engines.process import running


@contextlib.asynccontextmanager
async def serve(
    server: Path, options: Sequence[str], variables: Mapping[str, str] = {}, name: str = "llama-server"
) -> AsyncIterator[LlamaServer]:
    async with running(name, [server, *options, "--host"], variables) as process:
        properties = (await process.client.get("/props")).json()
        yield LlamaServer(process, properties["default_generation_settings"]["n_ctx"])
