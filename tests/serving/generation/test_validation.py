import socket

import pytest

from inhouse.serving.chat import Call, Message, Request, Tool, Usage
from inhouse.serving.generation.validation import CUT_OFF, validated
from inhouse.serving.grammar.schema import check
from tests.serving.examples import READ, READ_A, STRING, WRITE, record
from tests.serving.grammar_judge import accepts, grammar_of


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


def fault_of(schema, value, **root):
    return judged(Call("tag", {"name": value}), tools=(Tool("tag", "", record({"name": schema}) | root),)).fault


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "b+"}, "abc", "ac"),
        ({"pattern": "^(?=.*[A-Z]).{3}$"}, "aBc", "abc"),
        ({"pattern": r"^\d+$"}, "12", "1a"),
        ({"pattern": r"^(?<word>\p{L}[\w-.]*)$"}, "é-a", "1a"),
        ({"items": {"properties": {"a": {"maxLength": 2000}}}}, [{"a": "x" * 2000}], [{"a": "x" * 2001}]),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"format": "date-time"}, "2024-01-01T10:00:00Z", "noon"),
        ({"items": [STRING], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        ({"anyOf": [STRING, {"$ref": "#"}]}, {"name": {"name": "a"}}, {"name": {"name": 1}}),
        (True, 1e308, [float("inf")]),
        (True, "😀", "\ud83d"),
    ],
)
def test_what_the_grammar_leaves_out_is_checked(schema, good, bad):
    assert not fault_of(schema, good)
    assert fault_of(schema, bad).encode()


@pytest.mark.parametrize(("draft", "passes"), [("draft-07", True), ("draft/2020-12", False)])
def test_the_draft_that_the_schema_names_decides(draft, passes):
    root = {"$schema": f"https://json-schema.org/{draft}/schema", "definitions": {"text": STRING}}
    assert bool(fault_of({"$ref": "#/definitions/text", "maxLength": 1}, "ab", **root)) != passes


FAULTY = [
    {"$ref": "urn:elsewhere"},
    {"$ref": "#/$defs/missing"},
    {"$dynamicRef": "#node"},
    {"pattern": "("},
    {"pattern": "(" * 30 + "b" + "){2}" * 30},
    {"pattern": "(?R)"},
    {"type": "text"},
    {"minLength": "2", "$id": 5, "required": True, "properties": []},
]


@pytest.mark.parametrize("faulty", FAULTY)
def test_what_cannot_be_applied_is_skipped_and_only_that(faulty):
    for schema in (faulty, {"not": faulty}, {"oneOf": [faulty, STRING]}, {"if": faulty, "then": False}):
        assert not fault_of(schema | {"maxLength": 1}, "a")
        assert "too long" in fault_of(schema | {"maxLength": 1}, "ab")


def test_a_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/schema"
        assert not fault_of({"$ref": address}, 1, **{"$schema": address})
        assert accepts(grammar_of({"$ref": address}), "1")
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("keyword", ["pattern", "patternProperties"])
def test_a_catastrophic_pattern_ends_as_a_fault(keyword, monkeypatch):
    monkeypatch.setattr(check, "MAX_SECONDS", 0.1)
    pattern, text = "^(a|a)*$", "a" * 99 + "!"
    schema, value = (pattern, text) if keyword == "pattern" else ({pattern: True}, {text: 1})
    assert "too long to check" in fault_of({keyword: schema}, value)


def test_references_that_double_at_each_step_are_still_checked():
    steps = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"} for _ in "ab"]} for n in range(50)} | {"50": STRING}
    assert "not of type 'string'" in fault_of({"$ref": "#/$defs/0"}, 1, **{"$defs": steps})


def test_a_chain_of_references_too_long_to_follow_is_a_fault():
    steps = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(1000)}
    assert "too deep" in fault_of({"$ref": "#/$defs/0"}, 1, **{"$defs": steps})


def test_of_a_tagged_union_the_alternative_that_was_meant_is_explained():
    union = {"oneOf": [record({"is": {"const": tag}, tag: STRING}, "is", tag) for tag in ("cat", "dog")]}
    assert "1 is not of type 'string' (at $.name.dog)" in fault_of(union, {"is": "dog", "dog": 1})


def test_a_tool_whose_schema_fits_no_object_can_still_be_called():
    assert not judged(Call("odd", {"a": 1}), tools=(Tool("odd", "", STRING),)).fault


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('["a", "b"]', ""),
        ('["a", "a"]', "non-unique"),
        ('["a"] Done.', "not one JSON value"),
        ("[NaN]", "out of range"),
    ],
)
def test_an_answer_is_held_to_the_requests_schema(text, fault):
    request = Request((), schema={"type": "array", "uniqueItems": True})
    found = validated(request, Message("assistant", text), tuple, Usage(), False).fault
    assert fault in found if fault else not found


def test_a_call_is_not_held_to_the_requests_schema():
    assert not validated(
        Request((), (READ,), schema=STRING), Message("assistant"), lambda: [READ_A], Usage(), False
    ).fault


def test_a_reply_that_was_cut_off_carries_no_call_however_whole():
    reply = judged(READ_A, cut_off=True)
    assert (reply.fault, reply.message.calls) == (CUT_OFF, ())


def test_an_empty_reply_is_a_fault():
    assert "empty" in judged().fault
