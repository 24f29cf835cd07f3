"""XGrammar, which holds vLLM to a grammar, allows just what llguidance does."""

import json
import random
import re
import subprocess

import pytest

from inhouse.serving.dialects import dialect_of
from inhouse.serving.grammar.gbnf import Grammar, literal, none_of, text_without
from inhouse.serving.templates.template import ChatTemplate
from tests.serving.examples import INTEGER
from tests.serving.grammar import random_schemas
from tests.serving.grammar_judge import accepts, grammar_of
from tests.serving.round_trip import CALLS, rules_of, takes_several, written
from tests.serving.test_dialects import DIALECTS

JUDGE = """
import json, sys, xgrammar
compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))
verdicts = []
for grammar, texts in json.load(sys.stdin):
    compiled = compiler.compile_grammar(grammar)
    for text in texts:
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        verdicts.append(matcher.accept_string(text) and matcher.is_terminated())
print(json.dumps(verdicts))
"""
OPEN_OBJECT = {"type": "object", "properties": {"a": INTEGER, "face": INTEGER}}
AFTER_AN_ESCAPE = [
    (Grammar().text(none_of("[a")), ["[", "a", "b", "\u05ba"]),
    (Grammar().text(literal("\x01abz")), ["\x01abz", "\u01abz"]),
    (Grammar().text(text_without("[END]")), ["a[END]", "a[EN", "[[END]"]),
    (grammar_of(OPEN_OBJECT), ['{"a": 1}', '{"a": "1"}', '{"face": []}', '{"b": "1"}', '{"\u01fa": 1}']),
]


@pytest.fixture
def disagreements(program_of):
    def disagreements(cases):
        done = subprocess.run(
            [program_of("vllm"), "-c", JUDGE], input=json.dumps(cases), text=True, stdout=subprocess.PIPE, check=True
        )
        pairs = [(grammar, text) for grammar, texts in cases for text in texts]
        verdicts = json.loads(done.stdout.splitlines()[-1])
        return [
            (text, said) for (rules, text), said in zip(pairs, verdicts, strict=True) if said != accepts(rules, text)
        ]

    return disagreements


def test_no_escape_is_followed_by_what_could_be_a_further_digit():
    assert [grammar for grammar, _ in AFTER_AN_ESCAPE if re.search(r"\\x[0-9A-Fa-f]{3}", grammar)] == []


@pytest.mark.engines
def test_characters_after_an_escape(disagreements):
    assert disagreements(AFTER_AN_ESCAPE) == []


@pytest.mark.engines
def test_every_dialects_calls_whole_and_with_a_character_missing(disagreements, model_with):
    choice, cases = random.Random(0), []
    for name in DIALECTS:
        template = ChatTemplate(model_with(name))
        dialect = dialect_of(template)
        texts = [written(template, dialect, calls) for calls in CALLS if len(calls) == 1 or takes_several(dialect)]
        cuts = [(text, choice.randrange(len(text))) for text in texts for _ in range(3)]
        cases.append((rules_of(dialect), [*texts, *(text[:at] + text[at + 1 :] for text, at in cuts)]))
    assert disagreements(cases) == []


@pytest.mark.engines
def test_random_schemas(disagreements):
    choice, cases = random.Random(0), []
    for _ in range(150):
        values = [random_schemas.value(choice) for _ in range(20)]
        cases.append((grammar_of(random_schemas.schema(choice)), [json.dumps(v, ensure_ascii=False) for v in values]))
    assert disagreements(cases) == []
