from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import ModelFile, read_contents
from inhouse.serving.chat import Effort
from inhouse.serving.templates.template import ChatTemplate, Unrenderable


def rendered(template, content="hi", adds_bos=False):
    model = ModelFile(Path("odd.gguf"), 0, 0, template, ("<s>",), "<s>", "</s>", adds_bos)
    return "".join(ChatTemplate(model).whole([{"role": "user", "content": content}], []))


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("", "it has none"),
        ("{% if %}", "Expected an expression"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
    ],
)
def test_a_template_that_cannot_be_used_is_named_with_the_reason(template, reason):
    with pytest.raises(Problem, match=rf"odd\.gguf cannot be used: .*{reason}"):
        rendered(template)


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_a_model_that_wants_a_start_token_gets_just_one(start):
    assert rendered(start + "{{ messages[0].content }}", adds_bos=True) == "<s>hi"


def test_json_is_not_escaped_for_html():
    assert rendered("{{ messages[0].content | tojson }}", "a < 'é' & b") == "\"a < 'é' & b\""


def test_bytes_that_are_not_text_are_replaced():
    assert rendered("{{ messages[0].content }}", "caf\udce9 \udfff") == "caf? ?"


def test_a_template_that_raises_at_some_messages_blames_them_and_not_itself():
    template = "{{ raise_exception('No ' + messages[0].content) if messages[0].content != '?' else 'fine' }}"
    with pytest.raises(Unrenderable, match="refuses these messages: No <s>"):
        rendered(template, "<s>")


def test_the_tag_that_transformers_adds_for_training_changes_nothing():
    assert rendered("a {%- generation -%} {{ messages[0].content }} {%- endgeneration %}!") == "ahi!"


@pytest.mark.parametrize("vocabulary", ["qwen35", "gemma-4"])
def test_no_added_token_of_a_real_vocabulary_stays_whole_in_content(llama_source, vocabulary):
    model = replace(read_contents(llama_source / f"models/ggml-vocab-{vocabulary}.gguf").model, template="?")
    tokens = {token for token in model.added_tokens if len(token.strip()) > 1}
    pieces = ChatTemplate(model).as_text(content := "".join(model.added_tokens))
    assert ("".join(pieces), len(tokens) > 20) == (content, True)
    apart = "\0".join(pieces)
    assert [token for token in tokens if token in apart] == []


@pytest.mark.parametrize(
    ("known", "told"),
    [
        ("low medium high", "low low medium high"),
        ("low medium xhigh", "low low medium xhigh"),
        ("minimal", "usual usual usual usual"),
    ],
)
def test_each_effort_is_told_in_a_word_that_the_template_knows(known, told):
    template = (
        "{% set level = reasoning_effort | default('usual') %}"
        f"{{{{ level if level in {['usual', *known.split()]} else raise_exception('Unknown') }}}}"
    )
    model = ChatTemplate(ModelFile(Path("odd.gguf"), 0, 0, template, (), "", "", adds_bos=False))
    words = [model.whole([{"role": "user", "content": "?"}], [], effort)[0] for effort in get_args(Effort)]
    assert words == told.split()


@pytest.mark.parametrize(
    ("name", "different"),
    [
        ("Qwen3.5-4B", 2),
        ("openai-gpt-oss-120b", 3),
        ("Qwen3-Coder", 1),
        ("Qwen-Qwen2.5-7B-Instruct", 1),
        ("unsloth-mistral-Devstral-Small-2507", 1),
        ("HuggingFaceTB-SmolLM3-3B", 2),
    ],
)
def test_the_templates_of_the_catalogs_families_take_every_effort(model_with, name, different):
    template = ChatTemplate(model_with(name))
    prompts = {"".join(template.whole([{"role": "user", "content": "?"}], [], effort)) for effort in get_args(Effort)}
    assert len(prompts) == different
