"""An MCP memory server that, like those with a model inside, keeps only the gist and gives its own ids."""

import sys

import uvicorn
from mcp.server import MCPServer

server, kept = MCPServer("memory", log_level="ERROR"), {}


@server.tool()
def keep(text: str, user: str) -> str:
    kept[f"m{len(text)}"] = (user, text.split("\n")[0].upper())
    return "ok"


@server.tool()
def ask(user: str, query: str = "") -> dict:
    return {"results": [{"id": name, "memory": text} for name, (owner, text) in kept.items() if owner == user]}


@server.tool()
def drop(name: str) -> str:
    return kept.pop(name)[1]


if sys.argv[1:]:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
else:
    server.run()
