"""A program's typed function as a tool: its signature is the schema, its docstring the description."""

import asyncio
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, validate_call
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition, ToolResult, external_tool
from inhouse.agent.tools.image_store import described
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import UsageProblem
from inhouse.serving.chat import Call, Tool


@dataclass(frozen=True)
class Picture:
    """What a tool returns in order to show the model an image."""

    data: bytes
    """The content of a PNG, JPEG, GIF, WebP or BMP file."""
    text: str = ""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def tool_of(function: Any) -> Tool:
    """Return the function's schema, or raise a UsageProblem if a model could not call it."""
    name = getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise UsageProblem(f"{function!r} has no name that a model can call.", "Give a function made with def.")
    for parameter in inspect.signature(function).parameters.values():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not is_named or parameter.annotation is parameter.empty:
            remedy = "Give each parameter a type, and use no *args, **kwargs or /."
            raise UsageProblem(f"The parameter {parameter.name} of {name} cannot be shown to a model.", remedy)
    try:
        schema = TypeAdapter[Any](function).json_schema(schema_generator=_Untitled)
    except PydanticUserError as error:
        remedy = "Use types that JSON has, dataclasses or pydantic models."
        raise UsageProblem(f"The parameters of {name} have no JSON Schema: {error.message}", remedy) from error
    return Tool(name, inspect.getdoc(function) or "", schema)


def definition_of(tool: Tool, function: Callable[..., Any], home: asyncio.AbstractEventLoop) -> ToolDefinition:
    """Make a tool that calls the function: an async one on the event loop `home`, and any other on a thread."""
    typed = validate_call(function)

    async def run(context: ToolContext, call: Call) -> str | ToolResult:
        try:
            if inspect.iscoroutinefunction(function):
                result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(typed(**call.arguments), home))
            else:
                result = await asyncio.to_thread(typed, **call.arguments)
            if not isinstance(result, Picture):
                return result if isinstance(result, str) else to_json(result, fallback=str).decode()
        except Exception as error:
            raise ToolError(f"{type(error).__name__}: {error}") from error
        image = await context.image(result.data)
        return ToolResult(result.text or described(image), images=(image,))

    return external_tool(tool, run)
