"""Tools, calls and settings that the tests of this layer share."""

from hypothesis import settings

from inhouse.serving.chat import Call, Tool

SEEDED = settings(max_examples=60)
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def record(properties, *required):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


READ = Tool("read", "Show a file.", record({"path": STRING, "line": INTEGER}, "path"))
WRITE = Tool("write", "Replace a file.", record({"path": STRING, "content": STRING}, "path", "content"))
STOP = Tool("stop", "Give up.", record({}))
READ_A = Call("read", {"path": "a.py"})


async def collected(stream):
    return [item async for item in stream]
