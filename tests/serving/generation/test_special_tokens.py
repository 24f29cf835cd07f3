"""Marks that are special tokens, in the real llama-server, with real templates.

The model is made here. It has one fixed order of liking for its tokens, so only a grammar can get a call out of it.
"""

import asyncio
from dataclasses import replace

import gguf
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Call, Message, Request, Tool
from inhouse.serving.engines.llama import process
from inhouse.serving.generation.local_model import LocalModel
from tests.serving.examples import collected, record
from tests.serving.families import continued
from tests.serving.launches import on_one_core
from tests.serving.own_templates import TEMPLATES, model_file

WIDTH = 32
PAINT = Tool("paint", "Paint the wall.", record({"colour": {"enum": ["red"]}}, "colour"))
REQUEST = Request(
    (Message("user", "Paint it."),), (PAINT,), parallel_calls=False, sampling=Sampling(temperature=0), max_tokens=400
)


def write_model(path, like, favourites):
    """It likes `favourites` best, then ending its turn, then special tokens, then bytes other than blanks."""
    spelling = bytes_to_unicode()
    special = [token for token in like.added_tokens if token != "<|im_end|>"] + ["<|return|>", "<|call|>", "<|im_end|>"]
    liking = dict.fromkeys(special, 2) | {"<|im_end|>": 3} | dict.fromkeys(favourites, 4)
    texts = list(dict.fromkeys([*map(chr, range(256)), *liking]))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_chat_template(like.template)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([text if text in special else "".join(spelling[ord(c)] for c in text) for text in texts])
    writer.add_token_types([gguf.TokenType.CONTROL if text in special else gguf.TokenType.NORMAL for text in texts])
    writer.add_token_merges(["ÿ ÿ"])
    writer.add_eos_token_id(texts.index("<|im_end|>"))
    scores = np.array([liking.get(text, text.isprintable() and not text.isspace()) for text in texts], np.float32)
    writer.add_tensor("token_embd.weight", np.ones((len(texts), WIDTH), np.float32))
    writer.add_tensor("output.weight", np.outer(scores, np.ones(WIDTH, np.float32)))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def two_steps(llama_server, model_with, tmp_path):
    """A reply to the request, and one to the result of its call."""

    async def two_steps(name, favourites, request):
        like = model_file(TEMPLATES[name].replace("<|stop|>", "<|im_end|>")) if name in TEMPLATES else model_with(name)
        write_model(tmp_path / "made.gguf", like, favourites)
        file = read_contents(tmp_path / "made.gguf").model
        async with process.serve(llama_server, on_one_core(file, 4096)) as engine:
            model = LocalModel(engine, file)
            first = (await collected(model.reply(request)))[-1]
            assert (first.message.calls, first.fault) == ((Call("paint", {"colour": "red"}),), "")
            result = Message("tool", "Done <|im_end|>", call_id=first.message.calls[0].id)
            second = (await collected(model.reply(continued(request, first.message, result))))[-1]
            assert second.message == first.message
            assert second.usage.cached > first.usage.new
            return first

    return lambda *arguments: asyncio.run(asyncio.wait_for(two_steps(*arguments), 120))


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("Qwen3.5-4B", "<tool_call>"),
        ("Qwen-Qwen3-0.6B", "<tool_call>"),
        ("GLM-4.7-Flash", "<tool_call>"),
        ("google-gemma-4-31B-it", "<|tool_call>"),
        ("openai-gpt-oss-120b", " to=functions"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "[TOOL_CALLS]"),
        ("mistralai-Mistral-Nemo-Instruct-2407", "[TOOL_CALLS]"),
        ("thinkingmachines-Inkling", "<|content_invoke_tool_json|>"),
    ],
)
def test_the_opener_wakes_the_grammar_even_inside_a_thought(two_steps, name, opener):
    assert two_steps(name, [opener], REQUEST).message.text == ""


@pytest.mark.parametrize("opener", ["<tool_call>", "<tool_call>["], ids=["its token", "other tokens"])
def test_a_model_of_no_known_dialect_is_held_to_the_grammar_however_it_writes_the_opener(two_steps, opener):
    assert two_steps("MiniMax-M3", [opener], replace(REQUEST, effort="none")).message.text == ""


@pytest.mark.parametrize("name", ["a name before JSON", "no tag", "labelled values", "only an instruction"])
def test_the_engine_holds_a_model_to_a_derived_form(two_steps, name):
    assert two_steps(name, [], replace(REQUEST, must_call=True)).message.text == ""


def test_a_token_that_runs_past_the_opener_still_leads_to_a_call(two_steps):
    assert two_steps("openai-gpt-oss-120b", [" to=functions_"], REQUEST).message.text == ""


def test_an_endless_thought_is_closed_and_the_call_that_was_demanded_follows(two_steps):
    reply = two_steps("Qwen3.5-4B", ["Hmm."], replace(REQUEST, must_call=True, thinking_tokens=20))
    assert reply.message.reasoning == "Hmm." * 20
