"""Routes that read a body as JSON whatever it is labelled, as Ollama does. Its examples use plain `curl -d`."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders


class JsonRoute(APIRoute):
    """A web page can send such a body without asking first, but is refused by its Origin before it gets here."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def as_json(request: Request) -> Response:
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            return await handler(Request(request.scope, request.receive))

        return as_json


def ollama_router() -> APIRouter:
    return APIRouter(prefix="/api", route_class=JsonRoute)
