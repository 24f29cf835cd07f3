"""Spans in OTLP's form: JSON for a file, and protobuf for a collector."""

import base64
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

import httpx2

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import offline
from inhouse.runtime.traces.spans import CONTENT, Span, Value

INTERNAL = 1
CLIENT = 3
ERROR = 2
SECONDS = 30


def as_json(root: Span, *, content: bool) -> str:
    return json.dumps(_request(root, content, bytes.hex)) + "\n"


async def send(root: Span, address: str, *, content: bool) -> None:
    """Send the spans as protobuf, which every collector takes, while not all take JSON."""
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

    request = _request(root, content, lambda name: base64.b64encode(name).decode())
    body = ParseDict(request, service.ExportTraceServiceRequest()).SerializeToString()
    pairs = (pair.partition("=") for pair in os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", "").split(","))
    headers = {name.strip(): unquote(value.strip()) for name, _, value in pairs if name.strip()}
    try:
        url = httpx2.URL(address)
        url = url if url.path.endswith("/v1/traces") else url.copy_with(path=f"{url.path.rstrip('/')}/v1/traces")
        async with offline.http_client(url, "the trace collector", headers=headers, timeout=SECONDS) as client:
            response = await client.post(url, content=body, headers={"Content-Type": "application/x-protobuf"})
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise UsageProblem(f"The collector's address or headers are wrong: {error}", "Correct them.") from error
    except httpx2.HTTPError as error:
        remedy = "Check that it runs, and give its HTTP port, which is usually 4318."
        raise Problem(f"The collector cannot be reached: {str(error) or type(error).__name__}", remedy) from error
    if not response.is_success:
        remedy = "Check its address. If it needs a key, set OTEL_EXPORTER_OTLP_HEADERS."
        raise Problem(f"The collector answered {response.status_code}: {response.text[:200]}", remedy)
    if response.headers.get("Content-Type") == "application/x-protobuf":
        partial = service.ExportTraceServiceResponse.FromString(response.content).partial_success
        if partial.rejected_spans:
            cause = f"The collector refused {partial.rejected_spans} spans: {partial.error_message[:200]}"
            raise Problem(cause, "See its log. Without --content, spans are far smaller.")


def _request(root: Span, content: bool, spell: Callable[[bytes], str]) -> dict[str, Any]:
    """Return the export request. Its ids follow from the session's, so a second export makes no second trace."""

    def name(place: str, size: int) -> str:
        return spell(hashlib.sha256(f"{root.attributes['inhouse.session']}{place}".encode()).digest()[:size])

    def flat(span: Span, place: str, parent: str) -> Iterator[dict[str, Any]]:
        attributes = {key: value for key, value in span.attributes.items() if content or key not in CONTENT}
        yield {
            "traceId": name("", 16),
            "spanId": name(place, 8),
            **({"parentSpanId": name(parent, 8)} if parent else {}),
            "name": span.name,
            "kind": CLIENT if attributes.get("gen_ai.operation.name") == "chat" else INTERNAL,
            "startTimeUnixNano": str(round(span.start * 1000) * 10**6),
            "endTimeUnixNano": str(round(span.end * 1000) * 10**6),
            "attributes": _pairs(attributes | ({"error.type": span.error} if span.error else {})),
            "status": {"code": ERROR} if span.error else {},
        }
        for number, child in enumerate(span.children):
            yield from flat(child, f"{place}/{number}", place)

    service = _pairs({"service.name": "inhouse", "service.version": version("inhouse")})
    scope = {"scope": {"name": "inhouse"}, "spans": list(flat(root, "/", ""))}
    return {"resourceSpans": [{"resource": {"attributes": service}, "scopeSpans": [scope]}]}


def _pairs(attributes: dict[str, Value]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def _typed(value: Value) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": value.encode(errors="replace").decode()}
        case int():
            return {"intValue": str(value)}
    return {"arrayValue": {"values": list(map(_typed, value))}}
