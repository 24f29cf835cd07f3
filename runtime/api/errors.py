"""Every failure as an HTTP status, in the shape of the API that was called."""

import json
import logging

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import ContextFull
from inhouse.serving.engines.protocol import Overloaded
from inhouse.serving.generation.answering import NoValidReply
from inhouse.serving.templates.template import Unrenderable
from inhouse.serving.wire import Json

TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}
MAX_MESSAGE = 1000


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message[:MAX_MESSAGE])
        self.status = status
        self.code = code
        self.param = param

    def body(self, path: str) -> Json:
        kind = TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")
        if path.startswith("/api/"):
            return {"error": str(self)}
        if path.startswith("/v1/messages"):
            return {"type": "error", "error": {"type": kind, "message": str(self)}}
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self, path: str) -> Response:
        return Response(json.dumps(self.body(path)), self.status, HEADERS.get(self.status), "application/json")


def unsupported(what: str, instead: str = "Leave it out.") -> Refusal:
    return Refusal(f"{what} is not supported. {instead}", code="unsupported")


def too_long(reason: str) -> Refusal:
    """Return a refusal in the words by which clients of either API know to shorten their history."""
    return Refusal(f"prompt is too long for the maximum context length. {reason}", code="context_length_exceeded")


def refusal_of(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case RequestValidationError():
            return _invalid(error)
        case HTTPException(status_code=400):
            return Refusal("The body is not JSON in UTF-8, or is nested too deeply.")
        case HTTPException():
            return Refusal(f"{error.detail}. The routes are listed at /openapi.json.", error.status_code)
        case ContextFull():
            return too_long(f"{error} Nothing was cut: shorten it, or raise the server's --context.")
        case Unrenderable():
            return Refusal(error.cause, param="messages")
        case NoValidReply():
            return Refusal(f"{error} Loosen the schema, or use a stronger model.", 422, "no_valid_reply")
        case Overloaded():
            return Refusal("The requests in progress outgrew their shared context. Try again.", 429, "overloaded")
        case Problem():
            return Refusal(f"{error.cause.splitlines()[0]} {error.remedy}", 503)
    logging.getLogger(__name__).error("A request failed with %s.", type(error).__name__)  # Its text may quote a prompt.
    return Refusal(f"inhouse failed: {error!r}", 500)


def _invalid(error: RequestValidationError) -> Refusal:
    if isinstance(error.body, bytes):
        return Refusal("The body must be JSON, sent with Content-Type: application/json.")
    # Of a union's complaints, the one that got furthest is about what the client meant.
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
    if fault["type"] == "json_invalid":
        return Refusal(f"The body is not valid JSON: {fault['ctx']['error']} at character {fault['loc'][1]}.")
    param = ".".join(
        str(step) for step in fault["loc"][1:] if "[" not in str(step) and step not in ("str", "constrained-str")
    )
    return Refusal(f"{param or 'The body'}: {fault['msg'].removeprefix('Value error, ')}.", param=param or None)
