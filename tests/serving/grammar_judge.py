"""What a GBNF grammar allows, in the judgement of llguidance over a vocabulary of bytes, or of llama-server."""

import functools
import random

from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
from llguidance.gbnf_to_lark import gbnf_to_lark

from inhouse.serving.grammar.gbnf import Grammar
from inhouse.serving.grammar.schema import JsonRules

END = 256


class _Bytes:
    tokens = (*(bytes([value]) for value in range(END)), b"\xff<end>")
    eos_token_id, bos_token_id, special_token_ids = END, None, (END,)

    def __call__(self, data):
        return list(data)


TOKENIZER = LLTokenizer(TokenizerWrapper(_Bytes()), slices=[])


def grammar_of(schema):
    grammar = Grammar()
    return grammar.text(JsonRules(grammar, schema).value(schema))


@functools.lru_cache(maxsize=16)
def _start(grammar):
    matcher = LLMatcher(TOKENIZER, LLMatcher.grammar_from_lark(gbnf_to_lark(grammar)), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher


def accepts(grammar, text):
    matcher = _start(grammar).deep_copy()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def babble(grammar, seed):
    """What a model that knows nothing might write under the grammar. It leans towards closing what it has opened."""
    matcher, choice, data = _start(grammar).deep_copy(), random.Random(seed), bytearray()
    while True:
        allowed = [token for token, bias in enumerate(matcher.compute_logit_bias()[: END + 1]) if bias]
        token = choice.choices(allowed, [40 if token in (END, *b'"]}') else 1 for token in allowed])[0]
        if token == END:
            return data.decode()
        assert matcher.consume_token(token), matcher.get_error()
        data.append(token)


async def engine_loads(engine, grammar):
    return (
        await engine.client.post("/completion", json={"prompt": "?", "grammar": grammar, "n_predict": 1})
    ).is_success


async def engine_accepts(engine, grammar, text):
    """A second opinion, from llama-server with SmolLM2, which feeds a begun reply to a grammar for tool calls.

    The closing mark fits only after a whole text. The prompt's length is checked next, and a long one spares the model.
    """
    body = {
        "messages": [
            {"role": "user", "content": "? " * engine.context},
            {"role": "assistant", "content": f"{text}\x02"},
        ],
        "grammar": f'root ::= "<|im_start|>assistant\\n" whole "\\x02" "."\nwhole{grammar.removeprefix("root")}',
        "grammar_type": "tool_calls",
    }
    error = (await engine.client.post("/v1/chat/completions", json=body)).json()["error"]
    assert error["type"] == "exceed_context_size_error" or "sampler" in error["message"], error
    return error["type"] == "exceed_context_size_error"
