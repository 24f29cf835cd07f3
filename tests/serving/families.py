"""How the models behind some real templates write a reply, and a chat with one whose replies are scripted."""

import asyncio
import re
from dataclasses import dataclass, replace

from inhouse.serving.chat import Message, Request, Usage
from inhouse.serving.engines.protocol import BrokeGrammar, Chunk, End
from inhouse.serving.generation.local_model import LocalModel
from tests.serving.examples import READ, WRITE, collected
from tests.serving.grammar_judge import accepts

TASK = Request((Message("system", "RULES"), Message("user", "TASK")), (READ, WRITE))


@dataclass(frozen=True)
class Family:
    call: str
    """Of `read`, for a.py. Its spacing may differ from the template's, as a model's does."""
    think: str | None = None
    """Empty where the prompt opens the thought, and None for a model that does not think."""
    end_think: str = ""
    answer: str = ""
    """What stands before the words of an answer."""
    header: str = ""
    """The part of `call` before its opener."""
    is_bare: bool = False
    """Whether no tag opens a call, so that it is decoded under a grammar only in a second pass."""

    def passes(self, written):
        """What the model writes in each pass, where it is free to call or not."""
        return [written, written] if self.is_bare and written == self.call else [written]

    def thought(self, words="I should look."):
        return "" if self.think is None else self.think + words + self.end_think


ARGUMENTS = '{"path":  "a.py"}'
OBJECT = f'{{"name":"read", "arguments":{ARGUMENTS}}}'
HERMES, LIST = f"<tool_call>\n{OBJECT}\n</tool_call>", f"<tool_call>[{OBJECT}]</tool_call>"
XML = "<tool_call>\n<function=read>\n<parameter=path>\na.py\n</parameter>\n</function>\n</tool_call>"
GLM = "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.py</arg_value>\n</tool_call>"
DEEPSEEK = (
    f"<|tool_calls_begin|><|tool_call_begin|>read<|tool_sep|>{ARGUMENTS}<|tool_call_end|><|tool_calls_end|>"
).translate({ord("|"): "\uff5c", ord("_"): "\u2581"})
FAMILIES = {
    "SmolLM2": Family(LIST),
    "MiniMax-M3": Family(LIST, "<mm:think>", "</mm:think>"),
    "deepseek-ai-DeepSeek-V3.1": Family(DEEPSEEK, "", "</think>"),
    "ByteDance-Seed-OSS": Family(
        "<seed:tool_call>\n<function=read>\n<parameter=path>a.py</parameter>\n</function>\n</seed:tool_call>",
        "<seed:think>",
        "</seed:think>",
    ),
    "meta-llama-Llama-3.1-8B-Instruct": Family(f'{{"name": "read", "parameters": {ARGUMENTS}}}', is_bare=True),
    "Kimi-K2-Instruct": Family(
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{ARGUMENTS}"
        "<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "thinkingmachines-Inkling-2-Small": Family(
        f'<|message_model|>read<|content_invoke_tool_json|>{{"name":"read","args":{ARGUMENTS}}}<|end_message|>',
        "<|message_model|><|content_thinking|>",
        "<|end_message|>",
        answer="<|message_model|><|content_text|>",
        header="<|message_model|>read",
    ),
    "Cohere2MoE": Family(
        f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "read", "parameters": {ARGUMENTS}}}]<|END_ACTION|>',
        "",
        "<|END_THINKING|>",
        answer="<|START_TEXT|>",
    ),
    "Qwen-Qwen2.5-7B-Instruct": Family(HERMES),
    "Qwen-Qwen3-0.6B": Family(HERMES, "<think>\n", "\n</think>\n\n"),
    "Qwen-QwQ-32B": Family(HERMES, "", "\n</think>\n\n"),
    "Qwen3-Coder": Family(XML),
    "Qwen3.5-4B": Family(XML, "", "\n</think>\n\n"),
    "GLM-4.6": Family(GLM, "\n<think>", "</think>\n"),
    "GLM-4.7-Flash": Family(GLM.replace("\n", ""), "", "</think>"),
    "google-gemma-4-31B-it": Family(
        '<|tool_call>call:read{path:<|"|>a.py<|"|>}<tool_call|>', "<|channel>thought\n", "<channel|>"
    ),
    "openai-gpt-oss-120b": Family(
        f" to=functions.read<|channel|>commentary json<|message|>{ARGUMENTS}",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant",
        answer="<|channel|>final<|message|>",
    ),
    "mistralai-Ministral-3-14B-Reasoning-2512": Family(f"[TOOL_CALLS]read[ARGS]{ARGUMENTS}", "[THINK]", "[/THINK]"),
    "Mistral-Small-3.2-24B-Instruct-2506": Family(f"[TOOL_CALLS]read[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}"),
    "mistralai-Mistral-Nemo-Instruct-2407": Family(f'[TOOL_CALLS][{OBJECT[:-1]}, "id": "a1b2c3d4e"}}]'),
}
THINKERS = [name for name, family in FAMILIES.items() if family.think is not None]
BREAK = "\0"
"""In a script: the next token completes the opener, and runs on into text that the grammar forbids."""


def allows(constraint, text):
    if constraint and constraint.opener:
        _, opener, rest = text.partition(constraint.opener)
        return not opener or accepts(constraint.grammar, opener + rest)
    return not constraint or accepts(constraint.grammar, text)


class Engine:
    """Its ids are the tokens' own text: a character, or an added token. It refuses what the grammar forbids."""

    context = 16384
    sees = False

    def __init__(self, added_tokens):
        self._token = re.compile("|".join([*map(re.escape, added_tokens), "."]), re.DOTALL)
        self.script, self.prompts, self.constraints, self.sent, self.running = [], [], [], 0, False

    async def tokenize(self, pieces):
        return [token for piece in pieces for token in self._token.findall(piece)]

    async def generate(self, ids, sampling, max_tokens, constraint=None, fixed=()):
        text = self.script.pop(0)
        assert allows(constraint, text), f"The grammar forbids {text!r}"
        self.prompts.append(list(ids))
        self.constraints.append(constraint)
        tokens, self.running = await self.tokenize([text]), True
        try:
            for count, token in enumerate(tokens[:max_tokens], 1):
                if token == BREAK:
                    raise BrokeGrammar
                self.sent += 1
                yield Chunk(token, (token,), Usage(0, len(ids), count))
            yield End(Usage(0, len(ids), min(len(tokens), max_tokens)), cut_off=len(tokens) > max_tokens)
        finally:
            self.running = False


class Chat:
    def __init__(self, file, out_of_time=""):
        self.file, self.engine = file, Engine(file.added_tokens)
        self.model = LocalModel(self.engine, file, out_of_time)

    def ask(self, request, *script):
        """`script` has what the model writes in each pass. The stream has to add up to the reply."""
        engine = self.engine
        engine.script, engine.prompts, engine.constraints, engine.sent = list(script), [], [], 0
        *deltas, reply = asyncio.run(collected(self.model.reply(request)))
        assert (engine.script, engine.running) == ([], False)
        assert "".join(delta.text for delta in deltas if not delta.thinking) == reply.message.text
        assert "".join(delta.text for delta in deltas if delta.thinking) == reply.message.reasoning
        return reply

    def prompt(self, request):
        return asyncio.run(self.model.prompt(request))[0]

    def allows(self, *texts):
        """In the last pass."""
        return [allows(self.engine.constraints[-1], text) for text in texts]

    @property
    def resumed_after(self):
        """The reply so far, as the last pass was given it."""
        return "".join(self.engine.prompts[-1][len(self.engine.prompts[0]) :])


def continued(request, *messages):
    return replace(request, messages=(*request.messages, *messages))
