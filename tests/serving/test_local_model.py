"""A local model with real templates, over an engine whose tokens are characters and added tokens."""

import asyncio
import re
from dataclasses import replace

import pytest

from inhouse.serving.chat import Call, ContextFull, Message, Request, Usage
from inhouse.serving.engine import BrokeGrammar, Chunk, End
from inhouse.serving.local_model import LocalModel
from inhouse.serving.validation import CUT_OFF
from tests.serving.examples import READ, READ_A, WRITE, collected
from tests.serving.grammar_judge import accepts

HERMES = '<tool_call>\n{"name":"read",  "arguments":{"path":"a.py"}}\n</tool_call>'
XML = "<tool_call>\n<function=read>\n<parameter=path>\na.py\n</parameter>\n</function>\n</tool_call>"
REPLIES = {
    "SmolLM2": '<tool_call>[{"name":"read",  "arguments":{"path":"a.py"}}]</tool_call>',
    "Qwen-Qwen2.5-7B-Instruct": HERMES,
    "Qwen-Qwen3-0.6B": f"<think>\nI should look.\n</think>\n\n{HERMES}",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": HERMES,
    "Qwen3-Coder": XML,
    "Qwen3.5-4B": f"I should look.\n</think>\n\n{XML}",
}
TASK = Request((Message("system", "RULES"), Message("user", "TASK")), (READ, WRITE))


class Engine:
    """Its ids are the tokens' own text, so that a test can read them."""

    context = 8192

    def __init__(self, added_tokens):
        self._token = re.compile("|".join([*map(re.escape, added_tokens), "."]), re.DOTALL)
        self.reply, self.error, self.prompt, self.constraint, self.stopped = "", None, [], None, False

    async def tokenize(self, pieces):
        return [token for piece in pieces for token in self._token.findall(piece)]

    async def generate(self, ids, sampling, max_tokens, constraint=None):
        self.prompt, self.constraint = list(ids), constraint
        tokens = await self.tokenize([self.reply])
        try:
            for token in tokens[:max_tokens]:
                yield Chunk(token, (token,))
        finally:
            self.stopped = True
        if self.error:
            raise self.error
        yield End(Usage(), cut_off=len(tokens) > max_tokens)


class Chat:
    def __init__(self, file):
        self.engine = Engine(file.added_tokens)
        self.model = LocalModel(self.engine, file)

    def ask(self, request, reply="Done."):
        self.engine.reply = reply
        return asyncio.run(collected(self.model.reply(request)))[-1]


def continued(request, *messages):
    return replace(request, messages=(*request.messages, *messages))


@pytest.fixture
def chat(model_with):
    return Chat(model_with("Qwen-Qwen3-0.6B"))


@pytest.mark.parametrize("name", REPLIES)
def test_the_prompt_only_grows_and_keeps_the_models_own_tokens(model_with, name):
    chat, request, seen = Chat(model_with(name)), TASK, []
    for step in range(3):
        reply = chat.ask(request, REPLIES[name])
        assert (reply.message.calls, reply.message.text) == ((READ_A,), "")
        assert chat.engine.prompt[: len(seen)] == seen
        if seen:
            new = "".join(chat.engine.prompt[len(seen) :])
            layout = rf"<\|im_end\|>\n<\|im_start\|>.*RESULT {step - 1}.*NOTICE.*<\|im_start\|>assistant\n(<think>\n)?"
            assert re.fullmatch(layout, new, re.DOTALL)
            assert "TASK" not in new
        seen = chat.engine.prompt + asyncio.run(chat.engine.tokenize([REPLIES[name]]))
        result = Message("tool", f"RESULT {step}", call_id=reply.message.calls[0].id)
        request = continued(request, reply.message, result, Message("user", "NOTICE"))


@pytest.mark.parametrize("name", REPLIES)
def test_added_tokens_in_content_stay_text(model_with, name):
    file = model_with(name)

    def prompts(content):
        chat = Chat(file)
        history = (
            Message("system", content),
            Message("user", content),
            Message("assistant", content, (Call("write", {"path": "a.py", "content": content}),)),
            Message("tool", content, call_id="1"),
        )
        request = Request(history, (replace(READ, description=content), WRITE))
        reply, first = chat.ask(request, REPLIES[name]), chat.engine.prompt
        chat.ask(continued(request, reply.message, Message("tool", content, call_id="2")))
        return first + chat.engine.prompt

    content = "".join(file.added_tokens)
    plain, loaded = prompts("CONTENT"), prompts(content)
    assert "".join(loaded) == "".join(plain).replace("CONTENT", content)
    assert [token for token in loaded if len(token) > 1] == [token for token in plain if len(token) > 1]


def test_a_changed_history_is_rendered_afresh(chat):
    reply = chat.ask(TASK, HERMES)
    chat.ask(Request((Message("user", "OTHER"), reply.message, Message("tool", "RESULT")), TASK.tools))
    prompt = "".join(chat.engine.prompt)
    assert "OTHER" in prompt
    assert "TASK" not in prompt


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "Qwen3.5-4B"])
def test_thinking_is_kept_apart_whoever_opens_it(model_with, name):
    assert Chat(model_with(name)).ask(TASK, REPLIES[name]).message.reasoning == "I should look."


def test_a_turn_that_ends_in_mid_thought_is_no_answer(chat):
    assert chat.ask(TASK, "<think>It is done, I think").fault


def test_narrowing_the_tools_changes_the_grammar_and_not_the_prompt(chat):
    chat.ask(TASK)
    prompt, free = chat.engine.prompt, chat.engine.constraint
    chat.ask(replace(TASK, allowed=(WRITE,), must_call=True))
    assert chat.engine.prompt == prompt
    assert (free.opener, accepts(free.grammar, HERMES)) == ("<tool_call>", True)
    assert (chat.engine.constraint.opener, accepts(chat.engine.constraint.grammar, HERMES)) == (None, False)


def test_with_no_tool_allowed_the_model_can_only_answer(chat):
    chat.ask(replace(TASK, allowed=()))
    grammar = chat.engine.constraint.grammar
    assert [accepts(grammar, text) for text in ("Now a < b.", HERMES, f"So {HERMES}")] == [True, False, False]


def test_a_block_of_code_is_all_that_a_request_for_one_allows(chat):
    chat.ask(Request(TASK.messages, code_block="sh"))
    good = ("```sh\n`id` ``\n```", "```sh\nid\n``")
    bad = ("Here:\n```sh\nid\n```", "```sh\nid\n```\nMore:\n```", "```sh\nid\n``\nMore:\n```", "```sh\nid")
    assert tuple(text for text in good + bad if accepts(chat.engine.constraint.grammar, text)) == good


def test_a_reply_that_is_asked_not_to_think_is_not_begun_inside_a_thought(model_with):
    chat = Chat(model_with("Qwen3.5-4B"))
    assert chat.ask(replace(TASK, effort="none"), "The answer.").message == Message("assistant", "The answer.")
    assert "".join(chat.engine.prompt).endswith("<think>\n\n</think>\n\n")


def test_a_call_cut_off_by_the_limit_is_not_passed_on(chat):
    reply = chat.ask(replace(TASK, max_tokens=10), HERMES)
    assert (reply.fault, reply.message.calls) == (CUT_OFF, ())


def test_a_token_that_breaks_the_grammar_is_a_fault_for_the_model_to_mend(chat):
    chat.engine.error = BrokeGrammar()
    assert "malformed" in chat.ask(TASK, "Let me <tool_call").fault


def test_a_prompt_that_fills_the_context_is_refused_and_never_cut(chat):
    with pytest.raises(ContextFull):
        chat.ask(Request((Message("user", "x" * chat.engine.context),)))
    assert chat.engine.prompt == []


def test_closing_a_reply_stops_the_engine(chat):
    async def first_word_only():
        stream = chat.model.reply(TASK)
        await anext(stream)
        await stream.aclose()
        return chat.engine.stopped

    chat.engine.reply = "A long answer."
    assert asyncio.run(first_word_only())
