"""Bodies that stall, or that are many and large, cannot use up the server's memory."""

import asyncio

from starlette.responses import Response

from inhouse.runtime.api import guard

SCOPE = {"type": "http", "path": "/v1/messages", "server": ("127.0.0.1", 0), "headers": [(b"host", b"localhost")]}


async def upload(guarded, size, *, stalls=False, **scope):
    """Return the status that a body of this size gets."""
    messages = [{"type": "http.request", "body": bytes(size), "more_body": stalls}]
    sent = []

    async def receive():
        return messages.pop() if messages else await asyncio.Future()

    async def send(message):
        sent.append(message)

    await guarded(SCOPE | scope, receive, send)
    return sent[0]["status"]


def test_stalled_uploads_keep_out_only_large_bodies_and_only_for_a_while(monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(guard, "MAX_HELD", 2**20)

    async def statuses():
        guarded = guard.Guard(Response(), guard.Access())
        meanwhile = upload(guarded, 2**20, stalls=True), upload(guarded, 2**19), upload(guarded, 100)
        return [*await asyncio.gather(*meanwhile), await upload(guarded, 2**20)]

    assert asyncio.run(statuses()) == [408, 429, 200, 200]


def test_an_upload_without_the_key_takes_no_room_from_one_with_it(monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(guard, "MAX_HELD", 2**20)
    keyed = [*SCOPE["headers"], (b"x-api-key", b"open-sesame")]

    async def statuses():
        guarded = guard.Guard(Response(), guard.Access("open-sesame"))
        keyless = [upload(guarded, 2**20, stalls=True, path=path) for path in ("/health", "/api/chat")]
        return await asyncio.gather(*keyless, upload(guarded, 2**19, headers=keyed))

    assert asyncio.run(statuses()) == [200, 401, 200]
