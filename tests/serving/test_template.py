from pathlib import Path

import pytest

from inhouse.hardware.errors import Problem
from inhouse.models.gguf_file import ModelFile
from inhouse.serving.template import ChatTemplate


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
