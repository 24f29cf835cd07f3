import pytest

from inhouse.serving.chat import Call, Message, Request, Tool, Usage
from inhouse.serving.validation import CUT_OFF, validated
from tests.serving.examples import READ, READ_A, STRING, WRITE, record


def judged(*calls, tools=(READ, WRITE), allowed=None, text="", cut_off=False):
    return validated(Request((), tools, allowed), Message("assistant", text), lambda: calls, Usage(), cut_off)


@pytest.mark.parametrize(("calls", "text"), [((READ_A, READ_A), ""), ((), "Done.")])
def test_valid_calls_or_an_answer_pass(calls, text):
    reply = judged(*calls, text=text)
    assert (reply.fault, reply.message) == ("", Message("assistant", text, calls))


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (Call("erase", {}), "'erase' is not among the tools (read, write)"),
        (Call("write", {"path": "a.py"}), "'content' is a required property"),
        (Call("read", {"path": "a.py", "line": "1"}), "$.line"),
        (Call("read", {"path": "a.py", "mode": "r"}), "'mode' was unexpected"),
        (Call("read", {"path": ["x" * 5000]}), "read: "),
    ],
)
def test_one_bad_call_holds_back_all_and_is_explained_briefly(call, fault):
    reply = judged(READ_A, call)
    assert fault in reply.fault
    assert len(reply.fault) < 500
    assert reply.message.calls == ()


def test_a_tool_that_is_shown_but_not_allowed_now_is_refused():
    assert "not among the tools (write)" in judged(READ_A, allowed=(WRITE,)).fault


@pytest.mark.parametrize(("value", "passes"), [("a1", True), ("ab", False), ("a1234", False)])
def test_what_the_grammar_leaves_out_is_checked(value, passes):
    tool = Tool("tag", "", record({"name": STRING | {"pattern": r"\d", "maxLength": 3}}))
    assert bool(judged(Call("tag", {"name": value}), tools=(tool,)).message.calls) == passes


@pytest.mark.parametrize(
    "schema", [{"$ref": "urn:elsewhere"}, {"$ref": "#/properties/name"}, {"pattern": r"\p{L}"}, {"type": "text"}]
)
def test_a_schema_that_cannot_be_applied_is_skipped(schema):
    reply = judged(Call("tag", {"name": "a"}), tools=(Tool("tag", "", record({"name": schema})),))
    assert not reply.fault


def test_a_reply_that_was_cut_off_carries_no_call_however_whole():
    reply = judged(READ_A, cut_off=True)
    assert (reply.fault, reply.message.calls) == (CUT_OFF, ())


def test_an_empty_reply_is_a_fault():
    assert "empty" in judged().fault
