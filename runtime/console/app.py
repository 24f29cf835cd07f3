"""The console's page and routes, and what stands in front of them."""

from dataclasses import dataclass, replace
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, RedirectResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.api.app import Counting, refusing
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.guard import Access, Guard
from inhouse.runtime.console.routes import (
    change_routes,
    commit_routes,
    image_routes,
    memory_routes,
    model_routes,
    run_routes,
)
from inhouse.runtime.console.site import Site

PAGE = Path(__file__).with_name("page")
KEY_REMEDY = "The console has a key of its own, which is not the API's. Open the link that inhouse serve gave."
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def beside(api: ASGIApp, site: Site, access: Access, key: str) -> ASGIApp:
    """Return one app for the API and the console.

    The console has a key of its own, and is no part of the API's schema or of what other origins may read.
    """
    app = refusing(FastAPI(openapi_url=None, redirect_slashes=False))
    app.state.site = site
    app.add_exception_handler(Problem, _refuse)
    for module in (run_routes, change_routes, commit_routes, image_routes, memory_routes, model_routes):
        app.include_router(module.router, prefix="/console/api")
    app.mount("/console/page", StaticFiles(directory=PAGE))
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"))
    app.add_route("/console", lambda _: RedirectResponse("./"))
    guarded = Guard(app, replace(access, key=key, key_remedy=KEY_REMEDY, is_keyless=_is_page, has_page=True))
    return _Fork(api, Counting(guarded, site.served_models.first))


def _is_page(path: str) -> bool:
    return path in ("/", "/console") or path.startswith("/console/page/")


async def _refuse(request: Request, problem: Exception) -> Response:
    return Refusal(str(problem), 400 if isinstance(problem, UsageProblem) else 409).response(request.scope["path"])


@dataclass
class _Fork:
    api: ASGIApp
    console: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *((n.encode(), v.encode()) for n, v in HEADERS.items())]
            await send(message)

        if _is_page(scope["path"]) or scope["path"].startswith("/console/"):
            await self.console(scope, receive, with_headers)
        else:
            await self.api(scope, receive, send)
