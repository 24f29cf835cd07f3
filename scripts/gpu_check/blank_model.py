"""Weights that are all zero, with the shape, the size and nearly the vocabulary of the default model."""

from functools import partial
from pathlib import Path

import gguf
from gguf import GGMLQuantizationType as Kind

from inhouse.models.catalog import lookup
from tests.models.blank_models import write_blank

MODEL = "qwen3.8-27b"
VOCABULARY = "models/ggml-vocab-qwen35.gguf"
TEMPLATE = "models/templates/Qwen3.5-4B.jinja"
FINER = {"output": Kind.Q6_K, "ffn_down": Kind.Q5_K}
"""The tensors that are not in Q4_K, so that the file is as large as the real one."""
MARKS = ("<think>", "</think>", "<tool_call>", "</tool_call>")


def write(path: Path, llama_source: Path, layers: int | None = None, model: str = MODEL) -> None:
    shape = lookup(model).shape
    assert shape
    shape = shape.model_copy(update={"layers": layers or shape.layers})
    write_blank(path, "qwen35", shape, kind=Kind.Q4_K, kinds=FINER, add_vocabulary=partial(_add_qwens, llama_source))


def _add_qwens(llama_source: Path, writer: gguf.GGUFWriter, size: int) -> None:
    """Add the vocabulary and the template that llama.cpp tests with, since a grammar's cost depends on them."""
    fields = gguf.GGUFReader(llama_source / VOCABULARY).fields
    tokens, types, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges"))
    marks = [mark for mark in MARKS if mark not in tokens]
    unused = [f"[UNUSED{number}]" for number in range(size - len(tokens) - len(marks))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen35")
    writer.add_token_list([*tokens, *marks, *unused])
    writer.add_token_types(
        [*types, *[gguf.TokenType.USER_DEFINED] * len(marks), *[gguf.TokenType.UNUSED] * len(unused)]
    )
    writer.add_token_merges(merges)
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_chat_template((llama_source / TEMPLATE).read_text(encoding="utf-8"))
