import json

import pytest

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.safetensors_folder import read_folder
from tests.models.blank_models import write_folder


def test_a_folder_says_what_a_gguf_file_would(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "consolidated.safetensors").write_text("the same weights again")
    found = read_folder(tmp_path)
    assert (found.model.template, found.model.added_tokens, found.model.eos) == ("{{ messages }}", ("<s>",), "</s>")
    assert (found.model.adds_bos, found.model.context) == (True, 2048)
    assert found.geometry.size == pytest.approx((tmp_path / "model.safetensors").stat().st_size, abs=8)
    (tmp_path / "chat_template.jinja").write_text("é")
    assert read_folder(tmp_path).model.template == "é"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("model.safetensors", "cut", "model.safetensors is truncated"),
        ("model.safetensors", None, "model.safetensors is missing"),
        ("tokenizer.json", None, "tokenizer.json is missing"),
        ("tokenizer.json", "[1", "tokenizer.json is truncated"),
        ("config.json", "{}", "do not describe a language model"),
        ("tokenizer_config.json", '{"chat_template": [1]}', "do not describe a language model"),
        (
            "model.safetensors.index.json",
            json.dumps({"weight_map": {"a": "two.safetensors"}}),
            "two.safetensors is miss",
        ),
    ],
)
def test_damage_is_named(tmp_path, name, content, said):
    file = write_folder(tmp_path) / name
    file.unlink(missing_ok=True)
    if content:
        file.write_text(content)
    with pytest.raises(Problem, match=said):
        read_folder(tmp_path)
