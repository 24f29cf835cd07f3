"""The routes, and what stands in front of them."""

import time
from dataclasses import dataclass
from importlib.metadata import version

import prometheus_client as prometheus
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inhouse.runtime.api.errors import refusal_of
from inhouse.runtime.api.formats import (
    anthropic_messages,
    model_lists,
    openai_chat,
    openai_completions,
    openai_embeddings,
    openai_responses,
)
from inhouse.runtime.api.formats.ollama import chat as ollama_chat
from inhouse.runtime.api.formats.ollama import models as ollama_models
from inhouse.runtime.api.guard import Access, Guard
from inhouse.runtime.api.served_models import ServedModels
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.wire import Json

router = APIRouter()
FORMATS = (
    model_lists,
    openai_chat,
    openai_responses,
    openai_completions,
    openai_embeddings,
    anthropic_messages,
    ollama_chat,
    ollama_models,
)
CLIENT_LEFT = 499


def application(served_models: ServedModels, access: Access) -> ASGIApp:
    # FastAPI's pages of documentation load their scripts from the internet.
    app = FastAPI(title="inhouse", version=version("inhouse"), docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.served_models = served_models
    for routes in (router, *(module.router for module in FORMATS)):
        app.include_router(routes)
    cors = CORSMiddleware(Guard(refusing(app), access), access.origins, ["*"], ["*"], expose_headers=["*"])
    return Counting(cors, served_models.first)


def refusing(app: FastAPI) -> FastAPI:
    """Make the app answer every failure as a refusal."""
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Refusing)
    return app


@router.get("/health")
async def health() -> Json:
    """Say that the server is up. An engine that has died or been unloaded is started again by the next request."""
    return {"status": "ok"}


@router.get("/metrics")
async def metrics(service: Served) -> Response:
    return Response(prometheus.generate_latest(service.metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)


async def _refuse(request: Request, error: Exception) -> Response:
    response = refusal_of(error).response(request.scope["path"])
    response.headers.update(getattr(error, "headers", None) or {})
    return response


@dataclass
class Refusing:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            await refusal_of(error).response(scope["path"])(scope, receive, send)


@dataclass
class Counting:
    app: ASGIApp
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = CLIENT_LEFT
        started = time.monotonic()

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self.app(scope, receive, watched)
        route = getattr(scope.get("route"), "path", "other")  # Never the client's own path: labels are kept for good.
        self.service.metrics.requests.labels(route, status).inc()
        if scope["method"] == "POST" or status >= 400:
            self.service.note(f"{scope['method']} {scope['path'][:100]} {status} {time.monotonic() - started:.1f} s")
