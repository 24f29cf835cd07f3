"""The help that a small model gets with a client's tools."""

import pytest

from inhouse.serving.chat import Message, Request, Tool
from inhouse.serving.guidance import OPENING, guided
from tests.runtime.api.served import HELLO, TOOLS, WEATHER, Served


def test_the_opening_is_added_and_counted_only_where_the_client_has_no_system_message(inhouse):
    served = Served(inhouse, aids="guide-clients", replies=["No."] * 4)
    served.chat(tools=TOOLS)
    served.chat(tools=TOOLS, messages=[{"role": "system", "content": "Be brief."}, *HELLO])
    served.chat()
    asked = {"messages": HELLO, "tools": [{"name": "clock"}], "max_tokens": 9}
    served.post("messages", **asked)
    assert [OPENING[-1].text in request["prompt"] for request in served.requests] == [True, False, False, True]
    assert served.post("messages/count_tokens", **asked).json()["input_tokens"] == len(served.requests[-1]["prompt"])


@pytest.mark.parametrize(
    ("more", "closed"),
    [({}, True), ({"additionalProperties": True}, False), ({"allOf": [{}]}, False), ({"required": ["else"]}, False)],
)
def test_only_declared_arguments_are_allowed_unless_the_schema_wants_others(more, closed):
    tools = (Tool("weather", "", WEATHER | more),)
    request = guided(Request((Message("user", "Hi."),), tools))
    assert (request.tools, request.callable[0].parameters.get("additionalProperties") is False) == (tools, closed)
