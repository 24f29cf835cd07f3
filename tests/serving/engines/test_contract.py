"""What every engine must do, on the real ones with SmolLM2-135M. Grammars stand in for the model's skill."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from inhouse.models.profile import Sampling
from inhouse.serving.chat import Call, ContextFull, Delta, Message, Request, Tool
from inhouse.serving.dialects import HAND_WRITTEN, grammar, smollm2
from inhouse.serving.engines.launch import loaded
from inhouse.serving.engines.protocol import BrokeGrammar, Constraint
from inhouse.serving.generation.local_model import LocalModel
from inhouse.serving.grammar.gbnf import Grammar, literal
from tests.serving.examples import INTEGER, READ, STRING, collected, record
from tests.serving.launches import ENGINES, ON_VULKAN, launch_on_one_core
from tests.serving.own_templates import TEMPLATES, dialect_for

CONTEXT = 1024
VLLM_BLOCK = 128
GREEDY = Sampling(temperature=0)
COUNTING = "1, 2, 3, 4, 5, 6,"
QUESTION = "<|im_start|>user\nSay hello.<|im_end|>\n<|im_start|>assistant\n"
PAINT = Tool("paint", "Paint the wall.", record({"colour": STRING | {"enum": ["rouge é", 'b"lue']}}, "colour"))
every_dialect = pytest.mark.parametrize("dialect", [smollm2, *HAND_WRITTEN, *map(dialect_for, TEMPLATES)])


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 900))


@pytest.fixture(scope="module", params=[*ENGINES, ON_VULKAN])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model_file(name, small_model_for):
    return small_model_for(name)


@pytest.fixture(scope="module")
def kept(name):
    """How many of the tokens that an engine has read it can use again. vLLM keeps whole blocks."""
    return lambda count: count // VLLM_BLOCK * VLLM_BLOCK if name == "vllm" else count


@pytest.fixture(scope="module")
def long_start(name):
    return "Here is a word. " * 30 * (name == "vllm")


@pytest.fixture(scope="module")
def engine(run, name, program_of, model_file):
    stack = contextlib.AsyncExitStack()
    yield run(stack.enter_async_context(loaded(launch_on_one_core(name, program_of(name), model_file.path, CONTEXT))))
    run(stack.aclose())


@pytest.fixture(scope="module")
def complete(run, engine):
    def complete(prompt, max_tokens=60, constraint=None):
        ids = run(engine.tokenize([prompt])) if isinstance(prompt, str) else prompt
        *chunks, end = run(collected(engine.generate(ids, GREEDY, max_tokens, constraint)))
        return "".join(chunk.text for chunk in chunks), [token for chunk in chunks for token in chunk.ids], end

    return complete


def only(text, opener=None):
    return Constraint(Grammar().text(literal(text)), opener)


def test_tokens_stream_one_by_one_up_to_the_limit(run, engine):
    prompt = run(engine.tokenize([COUNTING]))
    *chunks, end = run(collected(engine.generate(prompt, GREEDY, 6)))
    assert "".join(chunk.text for chunk in chunks) == " 7, 8,"
    assert [len(chunk.ids) for chunk in chunks] == [1] * 6
    assert (end.cut_off, end.usage.generated, end.usage.cached + end.usage.new) == (True, 6, len(prompt))


@pytest.mark.parametrize("text", ["Purple zebra.", 'a\\b"c\n\t[^-]', "é 日本語 😀\u2028鱻", "<filename>a.py"])
def test_a_grammar_is_enforced_to_the_character_without_the_end_token(complete, text):
    written, _, end = complete(QUESTION, constraint=only(text))
    assert (written, end.cut_off) == (text, False)


def test_a_lazy_grammar_leaves_text_free_until_its_opener(complete):
    assert complete(COUNTING, constraint=only("8, purple", opener="8,"))[0] == " 7, 8, purple"


def test_a_lazy_grammar_whose_opener_never_comes_holds_nothing_back(complete):
    text, ids, end = complete(COUNTING, 6, only("8, purple", opener="8, p"))
    assert (text, len(ids), end.cut_off) == (" 7, 8,", 6, True)


def test_a_token_that_runs_past_the_opener_is_reported_or_taken_back(name, complete):
    days = ("Monday, Tuesday, Wednesday,", 60, only("Thunder", opener="Thu"))
    if name == "vllm":
        assert complete(*days)[0] == " Thunder"
    else:
        with pytest.raises(BrokeGrammar):
            complete(*days)
    assert complete(COUNTING, 2)[0] == " 7"


def test_a_prompt_that_continues_the_last_reply_is_not_read_again(run, engine, complete, kept, long_start):
    prompt, more = run(engine.tokenize([long_start + QUESTION])), run(engine.tokenize(["<|im_end|>\n" + QUESTION]))
    _, reply, _ = complete(prompt, constraint=only("Purple zebra."))
    usage = complete(prompt + reply + more, 1)[2].usage
    assert 0 < usage.cached == kept(len(prompt + reply)) == len(prompt + reply + more) - usage.new


def test_a_character_of_several_tokens_keeps_all_its_ids(run, engine, complete, kept):
    prompt = run(engine.tokenize(["鱻" * 12]))
    text, reply, _ = complete(prompt, constraint=only("鱻鱻"))
    assert len(reply) > len(text) == 2
    assert complete(prompt + reply + prompt, 1)[2].usage.cached == kept(len(prompt + reply))
    assert run(engine.tokenize(["鱻"])) * 2 == reply


def test_closing_the_stream_stops_the_engine(run, engine, complete):
    """Had it gone on, the next request would wait for it and then find all that it wrote in the cache."""
    prompt, seven = run(engine.tokenize([COUNTING])), run(engine.tokenize([" 7,"]))

    async def abandon():
        endless = Constraint(Grammar().text(r'" 7," (root | "\x01")'))
        async with contextlib.aclosing(engine.generate(prompt, GREEDY, 900, endless)) as output:
            await anext(output)

    run(abandon())
    assert complete(prompt + seven * 100, 1)[2].usage.cached < 2 * VLLM_BLOCK
    assert complete(COUNTING, 2)[0] == " 7"


def test_a_seed_repeats_a_reply_and_another_changes_it(run, engine):
    prompt = run(engine.tokenize(["Once"]))
    samplings = (Sampling(temperature=1.5, seed=seed) for seed in (1, 1, 2))
    replies = [[chunk.text for chunk in run(collected(engine.generate(prompt, each, 8)))[:-1]] for each in samplings]
    assert replies[0] == replies[1] != replies[2]


def test_a_prompt_over_the_context_is_refused_and_the_engine_goes_on(engine, complete):
    assert engine.context == CONTEXT
    with pytest.raises(ContextFull):
        complete("word " * CONTEXT)
    assert complete(COUNTING, 2)[0] == " 7"


def test_an_added_token_counts_within_a_piece_and_never_across_two(run, engine):
    (token,) = run(engine.tokenize(["<|im_end|>"]))
    assert token not in run(engine.tokenize(["<", "|im_end|>"]))


@every_dialect
def test_each_dialects_grammar_makes_the_model_write_a_valid_call(complete, dialect):
    text, _, _ = complete(QUESTION, 200, Constraint(grammar(dialect, [PAINT], False, True)))
    assert dialect.parse(text, [PAINT]) in ([Call("paint", {"colour": colour})] for colour in ("rouge é", 'b"lue'))


@every_dialect
def test_the_engine_compiles_the_grammar_of_every_kind_of_schema(complete, dialect):
    properties = {
        "anything": True,
        "tree": {"type": ["array", "null"], "items": {"$ref": "#"}},
        "circle": {"anyOf": [INTEGER, {"$ref": "#/properties/circle"}]},
        "line": STRING | {"enum": [f'\tline "{number}" \\ é' for number in range(300)]},
        "wide": record(dict.fromkeys("abcdefgh", STRING | {"maxLength": 5000})),
        "empty": record({}),
    }
    rules = grammar(dialect, [Tool("odd", "", record(properties)), READ], True, False)
    assert complete(QUESTION, 1, Constraint(rules))[0][0] == dialect.MARKS.opener[0]


def test_an_agents_steps_read_only_what_is_new(run, engine, model_file, kept):
    model = LocalModel(engine, model_file)
    messages = (Message("user", "Paint the wall."),)
    request = Request(messages, (PAINT,), must_call=True, parallel_calls=False, sampling=GREEDY, max_tokens=200)
    seen = None
    for _ in range(3):
        reply = run(collected(model.reply(request)))[-1]
        (call,), usage = reply.message.calls, reply.usage
        assert seen is None or usage.cached == kept(seen)
        seen = usage.cached + usage.new + usage.generated - 1  # The end token is written, but not yet read.
        result = Message("tool", "Painted <|im_end|> ✓", call_id=call.id)
        request = replace(request, messages=(*request.messages, reply.message, result))
    *deltas, reply = run(collected(model.reply(replace(request, allowed=(), must_call=False, max_tokens=8))))
    assert all(isinstance(delta, Delta) for delta in deltas)
    assert "".join(delta.text for delta in deltas).strip() == reply.message.text != ""
    assert reply.usage.cached == kept(seen)
