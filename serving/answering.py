"""A reply for a client that cannot be told to try again: what fails validation is decoded anew, out of its sight."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from inhouse.serving.chat import Delta, Message, Reply, Request
from inhouse.serving.validation import CUT_OFF, EMPTY

TRIES, LEAST_TEMPERATURE = 4, 0.7


class NoValidReply(Exception):
    pass


async def answer(
    reply_to: Callable[[Request], AsyncGenerator[Delta | Reply]], request: Request
) -> AsyncGenerator[Delta | Reply]:
    """Deltas, and then a Reply that holds just their text, and has no fault unless it is CUT_OFF."""
    text, thought = _Trimmed(), _Trimmed()
    async with aclosing(reply_to(request)) as stream:
        async for item in stream:
            if isinstance(item, Reply):
                reply = item
            # JSON is held back like a call, since it may yet fail validation.
            elif (item.thinking or request.schema is None) and (
                piece := (thought if item.thinking else text).feed(item.text)
            ):
                yield Delta(piece, item.thinking)
    usage, demands = reply.usage, request.must_call or request.schema is not None
    for tries in range(1, TRIES + 1):
        if reply.fault in ("", CUT_OFF) or (reply.fault == EMPTY and not demands):
            break
        if tries == TRIES:
            raise NoValidReply(f"The model gave no valid reply in {TRIES} tries. {reply.fault}")
        async with aclosing(reply_to(_again(request, reply, tries))) as stream:
            *_, reply = [item async for item in stream if isinstance(item, Reply)]
        usage += replace(reply.usage, cached=0, new=0)
    if request.schema is not None and not reply.message.calls and (piece := text.feed(reply.message.text)):
        yield Delta(piece)
    message = replace(reply.message, text=text.given, reasoning=thought.given)
    yield replace(reply, message=message, usage=usage, fault=CUT_OFF if reply.fault == CUT_OFF else "")


def _again(request: Request, failed: Reply, tries: int) -> Request:
    told = Message("assistant", failed.message.text or "..."), Message("user", failed.fault)
    sampling = request.sampling
    if tries > 1:
        seed = None if sampling.seed is None else sampling.seed + tries
        sampling = replace(sampling, temperature=max(sampling.temperature, LEAST_TEMPERATURE), seed=seed)
    must_call = request.must_call or (request.schema is None and bool(request.callable))
    return replace(request, messages=(*request.messages, *told), must_call=must_call, sampling=sampling, effort="none")


class _Trimmed:
    """Passes text on without the line breaks before it and the blanks after it, which belong to the template."""

    def __init__(self) -> None:
        self.given = self._held = ""

    def feed(self, piece: str) -> str:
        pending = self._held + piece if self.given else (self._held + piece).lstrip("\n")
        sure = pending.rstrip()
        self.given, self._held = self.given + sure, pending[len(sure) :]
        return sure
