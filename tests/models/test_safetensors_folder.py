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


def test_a_draft_head_and_a_model_for_images_are_counted_apart(tmp_path):
    config = json.loads((write_folder(tmp_path) / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"mtp_num_hidden_layers": 1}))
    plain = read_folder(tmp_path).geometry.size
    spans = {"mtp.fc.weight": [0, 3000], "model.visual.blocks.0.weight": [3000, 8000]}
    header = json.dumps({name: {"data_offsets": span} for name, span in spans.items()}).encode()
    (tmp_path / "more.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8000))
    geometry = read_folder(tmp_path).geometry
    assert (geometry.head, geometry.vision) == (3000, 5000)
    assert geometry.size == pytest.approx(plain + 8 + len(header), abs=4)
