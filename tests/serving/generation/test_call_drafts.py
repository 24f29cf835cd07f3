"""A draft of a long call is always a true start of that call, in each family's notation."""

import pytest

from inhouse.serving.chat import Call
from inhouse.serving.dialects import dialect_of
from inhouse.serving.generation.call_drafts import DraftReader, is_guaranteed
from inhouse.serving.templates.template import ChatTemplate
from tests.serving.examples import STRING, WRITE, record
from tests.serving.round_trip import CODE, written
from tests.serving.test_dialects import DIALECTS

CONTENT = f"{CODE}</param </arg_ " * 12


@pytest.mark.parametrize("name", DIALECTS)
def test_wherever_the_text_ends_a_draft_is_a_start_of_the_call(model_with, name):
    template = ChatTemplate(model_with(name))
    dialect = dialect_of(template)
    text = written(template, dialect, [Call("write", {"path": "a.py", "content": CONTENT})])
    whole = dialect.parse(text, [WRITE])[0].arguments
    reader = DraftReader(template, dialect)
    drafts = list(filter(None, (reader.read(text[:end], [WRITE]) for end in range(len(text) - 150, len(text) + 1))))
    assert len(drafts) > 40
    for draft in drafts:
        (call,) = draft.calls
        *finished, (key, start) = call.arguments.items()
        assert finished == list(whole.items())[: len(finished)]
        assert whole[key].startswith(start)


@pytest.mark.parametrize(
    "schema",
    [
        record({"a": STRING | {"maxLength": 5000}}),
        record({"a": {"type": ["string", "object"]}}),
        record({"a": {"type": "integer", "multipleOf": 7}}),
        record({"a": STRING}) | {"not": {"required": ["a"]}},
        record({"a": STRING}) | {"required": ["b"]},
        record(dict.fromkeys("abcdefg", STRING)) | {"required": list("abcdefg")},
    ],
)
def test_a_schema_that_validation_may_yet_refuse_is_not_guaranteed(schema):
    assert not is_guaranteed(schema)
