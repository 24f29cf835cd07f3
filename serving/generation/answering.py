"""Replies for API clients, which cannot be told to try again. An invalid reply is decoded anew instead."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from inhouse.serving.chat import Delta, Message, Reply, Request
from inhouse.serving.generation.validation import CUT_OFF, EMPTY

TRIES = 4
LEAST_TEMPERATURE = 0.7


class NoValidReply(Exception):
    pass


async def answer(
    reply_to: Callable[[Request], AsyncGenerator[Delta | Reply]], request: Request
) -> AsyncGenerator[Delta | Reply]:
    """Yield Deltas, and then a Reply that holds just their text and has no fault other than CUT_OFF.

    A Delta has either text, or the calls that the first try has written so far.
    """
    async with aclosing(reply_to(request)) as stream:
        async for item in stream:
            if isinstance(item, Reply):
                reply = item
            elif item.call_text or (item.text and (item.thinking or request.schema is None)):
                yield item
    first = reply.message
    usage = reply.usage
    may_be_empty = not request.must_call and request.schema is None and not request.callable
    text = first.text if request.schema is None else ""
    for tries in range(1, TRIES + 1):
        if reply.fault in ("", CUT_OFF) or (reply.fault == EMPTY and may_be_empty):
            break
        if tries == TRIES:
            raise NoValidReply(f"The model gave no valid reply in {TRIES} tries. {reply.fault}")
        async with aclosing(reply_to(_again(request, reply, tries))) as stream:
            *_, reply = [item async for item in stream if isinstance(item, Reply)]
        usage += replace(reply.usage, cached=0, new=0)
    if not text and not reply.message.calls and reply.message.text:
        text = reply.message.text
        yield Delta(text)
    message = replace(reply.message, text=text, reasoning=first.reasoning)
    yield replace(reply, message=message, usage=usage, fault=CUT_OFF if reply.fault == CUT_OFF else "")


def _again(request: Request, failed: Reply, tries: int) -> Request:
    """Return the request for another try, which tells the model what was wrong with the `failed` reply."""
    if failed.fault == EMPTY and not request.must_call:  # An empty list of calls: the model wants none.
        return replace(request, allowed=(), effort="none", thinking_tokens=None)
    feedback = Message("assistant", failed.message.text or "..."), Message("user", failed.fault)
    sampling = request.sampling
    if tries > 1:
        seed = None if sampling.seed is None else sampling.seed + tries
        sampling = replace(sampling, temperature=max(sampling.temperature, LEAST_TEMPERATURE), seed=seed)
    must_call = request.must_call or (request.schema is None and bool(request.callable))
    request = replace(request, messages=(*request.messages, *feedback), must_call=must_call, sampling=sampling)
    return replace(request, effort="none", thinking_tokens=None)
