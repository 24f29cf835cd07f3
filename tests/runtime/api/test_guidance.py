"""The help that a small model gets with a client's tools."""

import asyncio

import pytest

from inhouse.serving.chat import Call, Message, Reply, Request, Tool, Usage
from inhouse.serving.generation.guidance import OPENING, guided, without_needless_calls
from tests.runtime.api.served import HELLO, TOOLS, WEATHER, Served


@pytest.mark.small_model
def test_the_opening_is_added_and_counted_only_where_the_client_has_no_system_message(inhouse):
    served = Served(inhouse, replies=["No."] * 4)
    served.chat(tools=TOOLS)
    served.chat(tools=TOOLS, messages=[{"role": "system", "content": "Be brief."}, *HELLO])
    served.chat()
    asked = {"messages": HELLO, "tools": [{"name": "clock"}], "max_tokens": 9}
    served.post("messages", **asked)
    assert [OPENING.text in request["prompt"] for request in served.requests] == [True, False, False, True]
    assert served.post("messages/count_tokens", **asked).json()["input_tokens"] == len(served.requests[-1]["prompt"])


@pytest.mark.parametrize(
    ("more", "closed"),
    [({}, True), ({"additionalProperties": True}, False), ({"allOf": [{}]}, False), ({"required": ["else"]}, False)],
)
def test_only_declared_arguments_are_allowed_unless_the_schema_wants_others(more, closed):
    tools = (Tool("weather", "", WEATHER | more),)
    request = guided(Request((Message("user", "Hi."),), tools))
    assert (request.tools, request.callable[0].parameters.get("additionalProperties") is False) == (tools, closed)


def kept(messages, call, **options):
    async def reply_to(_):
        yield Reply(Message("assistant", calls=(call,)), Usage())

    async def ask():
        tools = (Tool("order", "", {"properties": {"count": {}, "tip": {}}, "required": ["count"]}),)
        return [
            item async for item in without_needless_calls(reply_to, guided(Request(tuple(messages), tools, **options)))
        ]

    return bool(asyncio.run(ask())[-1].message.calls)


@pytest.mark.parametrize(
    ("asked", "arguments", "stays"),
    [
        ("Who painted R2D2?", {"count": 40}, False),
        ("Order 40 rolls.", {"count": 40}, True),
        ("Order Forty rolls.", {"count": 40}, True),
        ("Order a roll.", {"count": 1, "tip": 5}, True),
    ],
)
def test_a_call_with_an_invented_number_is_dropped_unless_the_client_steers(asked, arguments, stays):
    user, call = Message("user", asked), Call("order", arguments)
    assert kept([user], call) == stays
    assert kept([user], call, must_call=True)
    assert kept([Message("system", "Guess."), user], call)


def test_a_call_is_not_made_again_straight_after_its_result():
    call = Call("order", {"count": 2})
    history = [Message("user", "Order 2."), Message("assistant", calls=(call,)), Message("tool", "Sent.")]
    assert not kept(history, call)
    assert kept(history, Call("order", {"count": 3}))
    assert kept([*history, Message("user", "Again.")], call)
