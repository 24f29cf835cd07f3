"""The proof of a dialect: the calls that its template renders are allowed by its grammar, and read back equal."""

import functools

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects import grammar
from tests.serving.examples import READ, READ_A, STOP, STRING, WRITE, record
from tests.serving.grammar_judge import accepts

PROPERTIES = {
    "flag": {"type": "boolean"},
    "ratio": {"type": "number"},
    "names": {"type": "array", "items": STRING},
    "options": {"type": "object"},
    "mode": STRING | {"enum": ["fast", "1"]},
    "note": {"anyOf": [STRING, {"type": "null"}]},
    "size": {"type": ["integer", "string"]},
    "level": {"enum": ["low", 2, None]},
    "colour": {"$ref": "#/$defs/colour"},
    "anything": {},
}
TUNE = Tool("tune", "Every kind of argument.", record(PROPERTIES) | {"$defs": {"colour": {"enum": ["red", "blue"]}}})
TOOLS = (READ, WRITE, STOP, TUNE)
CODE = '\n  if a < b && c["d"] > \'e\':\r\n\tprint("\\n <b>é😀</b> }]")\n\n'
CALLS = [
    [Call("read", {"line": 3, "path": "123"})],
    [Call("stop", {})],
    [Call("write", {"path": "null", "content": ""})],
    [Call("write", {"path": "a b.py", "content": CODE})],
    [READ_A, Call("write", {"path": "null", "content": ""})],
    [Call("stop", {}), READ_A, Call("stop", {})],
    [Call("tune", {"flag": True, "ratio": -0.5, "names": ["é", "</tool_call>"], "options": {"a": [None, False]}})],
    [Call("tune", {"mode": "1", "note": "plain words", "size": "10 MB", "level": "low", "colour": "red"})],
    [Call("tune", {"note": None, "size": 10, "level": 2, "anything": {"a": 1}})],
    [Call("tune", {"note": "12", "size": '"quoted"', "level": None, "anything": "words"})],
]


def written(template, dialect, calls):
    """What the template takes the model to have written for `calls`, from the first opener to the last closer.

    The end is found as it is when a prompt is extended: by the closers that follow a last string.
    """

    def rendered(calls):
        results = [Message("tool", "MY RESULT", call_id=call.id) for call in calls]
        messages = [Message("user", "MY TASK"), Message("assistant", calls=tuple(calls)), *results]
        reply = "".join(template.whole(*dialect.present(messages, TOOLS))).rpartition("MY TASK")[2]
        return reply[reply.index(dialect.MARKS.opener) :].partition("MY RESULT")[0]

    last = calls[-1]
    rest = rendered([*calls[:-1], Call(last.name, {"key": "MY STRING"}, last.id)])
    for mark in ("MY STRING", *dialect.MARKS.closers):
        rest = rest.partition(mark)[2]
    before, tag, _ = rest.partition(dialect.MARKS.last_tag or "\0")
    ending = before + tag if tag and not before.strip() else ""
    return rendered(calls).removesuffix(rest) + ending


@functools.cache
def rules_of(dialect, parallel=True):
    return grammar(dialect, TOOLS, parallel, True)


def takes_several(dialect):
    """Whether a reply in this dialect can have several calls."""
    shown, _ = dialect.present([Message("user", "?"), Message("assistant", calls=(READ_A, Call("stop", {})))], ())
    return len(shown) == 2


def round_trip_faults(template, dialect):
    faults = []
    for calls in CALLS:
        if len(calls) > 1 and not takes_several(dialect):
            continue
        text = written(template, dialect, calls)
        if not accepts(rules_of(dialect), text):
            faults.append(f"The grammar forbids {text!r}")
        elif dialect.parse(text, TOOLS) != calls:
            faults.append(f"The parser misreads {text!r}")
    return faults
