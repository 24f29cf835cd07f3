"""Schemas that are faulty or blow up: the other tools are unaffected, and the real llama-server takes the grammar."""

import asyncio
import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.serving.chat import Request, Tool
from inhouse.serving.engines.llama import process
from inhouse.serving.generation.constraints import constraint
from inhouse.serving.grammar.schema import compilable, mismatch
from inhouse.serving.grammar.schema.keywords import SHAPE, TYPES
from tests.serving.examples import INTEGER, READ, STRING, record
from tests.serving.grammar.random_schemas import schemas_and_values
from tests.serving.grammar_judge import accepts, engine_accepts, grammar_of
from tests.serving.launches import on_one_core
from tests.serving.own_templates import dialect_for


def nested(wrap, inner, levels):
    for _ in range(levels):
        inner = wrap(inner)
    return inner


def chain(link, end, length):
    """Each link is made from a reference to the next."""
    links = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): end}}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def called(name, arguments):
    return f"<do>\n{json.dumps({'name': name, 'arguments': arguments})}\n</do>"


HUGE = record({f"{n}": record({f"{key}{n}": INTEGER for key in "abcdef"}) for n in range(400)})
EXPRESSION = {"anyOf": [INTEGER, *(record({"of": array({"$ref": "#"}), "op": {"const": op}}, "op") for op in "+-*")]}
BLOWN_UP = {
    "doubling references": (chain(lambda on: {"allOf": [on, {"anyOf": [dict(on), STRING]}]}, INTEGER, 200), 1),
    "long chain": (chain(lambda on: record({"a": on}), INTEGER, 1000), nested(lambda on: {"a": on}, {}, 50)),
    "product of unions": (
        {"allOf": [{"anyOf": [{"required": [f"{key}{n}"]} for key in "ab"]} for n in range(40)]},
        {f"b{n}": 0 for n in range(40)},
    ),
    "huge enum": ({"enum": [f"option {n}" for n in range(20_000)]}, "option 19999"),
    "large enum": ({"enum": [f"{n} é" for n in range(1000)]}, "999 é"),
    "huge counts": (array(array(STRING | {"maxLength": 10**9}, minItems=0, maxItems=10**30), maxItems=1999), [["a"]]),
    "huge minimum": (array({"type": "null"}, minItems=2001), [None] * 2001),
    "huge bounds": (array({"type": "number", "minimum": -(10**400), "maximum": 1.7e308}), [1e300, -5]),
    "huge repetition": (STRING | {"pattern": "^((a{50}){50}){0,50}$"}, ""),
    "empty repetition": (STRING | {"pattern": "^(a*|b?)*c{0}$"}, "ab"),
    "deep pattern": (STRING | {"pattern": "^" + nested("({}|b)?".format, "aa", 100) + "$"}, "aa"),
    "left recursion": ({"anyOf": [{"$ref": "#"}, array({"allOf": [{"$ref": "#"}]})]}, [[]]),
    "deep constant": ({"const": nested(lambda on: [on], 1, 60)}, nested(lambda on: [on], 1, 60)),
    "odd keys": (record(dict.fromkeys(["\0", "]^-\\", "k" * 3000, "\u2028"], True)), {"\0": 1, "]^-\\": 2}),
    "too large": (HUGE, {"399": {"a399": 1}}),
    "ambiguous arrays": (
        {"anyOf": [array({"$ref": "#"}, maxItems=n) for n in (1, 2, 3)]},
        nested(lambda on: [on], [], 30),
    ),
    "ambiguous objects": (EXPRESSION, nested(lambda on: {"of": [on], "op": "*"}, 1, 30)),
    "ambiguous keys": (
        record({"a": {"$ref": "#"}}) | {"patternProperties": {"^a": {"$ref": "#"}}},
        nested(lambda on: {"a": on}, {}, 30),
    ),
    "ambiguous chain": (
        chain(lambda on: {"anyOf": [array(on), array(dict(on), minItems=1)]}, INTEGER, 30),
        nested(lambda on: [on], 1, 30),
    ),
}


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        (STRING, "does not describe an object"),
        (HUGE, "too large"),
        (nested(lambda on: {"properties": {"a": on}}, {}, 100_000), "nested too deeply"),
        (record({"\ud800": STRING}), "not valid JSON text"),
    ],
    ids=["no object", "large", "deep", "surrogate"],
)
def test_one_tool_that_cannot_be_compiled_takes_any_object_and_is_named(parameters, reason, caplog):
    dialect = dialect_for("an object in tags")
    request = Request((), (Tool("odd", "", parameters), READ))
    grammar = constraint(request, dialect, dialect.MARKS, "never", False).grammar
    (warning,) = caplog.messages
    assert "'odd'" in warning
    assert reason in warning
    calls = [called("odd", {"any": [1]}), called("read", {"path": "a"}), called("odd", 1), called("read", {"path": 1})]
    assert [accepts(grammar, call) for call in calls] == [True, True, False, False]


def test_a_faulty_keyword_frees_only_its_own_value_and_is_named(caplog):
    tool = Tool("odd", "", record({"a": {"type": "text"}, "b": {"$ref": "urn:elsewhere"}, "c": INTEGER}))
    grammar = grammar_of(compilable(tool).parameters)
    assert caplog.messages == ["The schema of the tool 'odd' has keywords that cannot be applied: $ref, type."]
    assert accepts(grammar, '{"a": 1, "b": []}')
    assert not accepts(grammar, '{"c": []}')


def test_merged_alternatives_keep_what_they_share():
    texts = ['{"op":"+","of":[{"op":"-"}]}', '{"op":"+","of":[{"op":"/"}]}', '{"of":[]}', '{"op":"+","of":["a"]}']
    assert [accepts(grammar_of(EXPRESSION), text) for text in texts] == [True, False, False, False]


WORDS = st.sampled_from([*SHAPE, "const", "$id", "id", "$schema", "$defs", "$anchor", "x-run-of-lines", "a"])
JUNK = st.recursive(
    st.sampled_from([*TYPES, "#", "#/a", "#/items/0", "^a$", "draft-04", "http://[", True, False, None, 0, -1, 2.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=150)
@given(st.dictionaries(WORDS, JUNK, max_size=4), JUNK)
def test_even_under_a_nonsensical_schema_the_grammar_accepts_what_validation_does(schema, value):
    assert accepts(grammar_of(schema), json.dumps(value)) or mismatch(schema, value)


@pytest.fixture(scope="module")
def engine_takes(llama_server, small_model):
    with asyncio.Runner() as runner:
        stack, options = contextlib.AsyncExitStack(), on_one_core(small_model, 256)
        engine = runner.run(stack.enter_async_context(process.serve(llama_server, options)))
        yield lambda grammar, text: runner.run(asyncio.wait_for(engine_accepts(engine, grammar, text), 120))
        runner.run(stack.aclose())


@pytest.mark.parametrize(("schema", "value"), BLOWN_UP.values(), ids=BLOWN_UP)
def test_a_schema_that_blows_up_gives_a_modest_grammar_that_the_engine_follows(engine_takes, schema, value):
    grammar = grammar_of(schema)
    assert len(grammar) < 2_000_000
    assert engine_takes(grammar, json.dumps(value))
    assert not engine_takes(grammar, "[}")


@settings(max_examples=25)
@given(schemas_and_values())
def test_the_engine_and_the_judge_agree(engine_takes, case):
    grammar = grammar_of(case[0])
    for text in map(json.dumps, case[1][:3]):
        assert engine_takes(grammar, text) == accepts(grammar, text)
