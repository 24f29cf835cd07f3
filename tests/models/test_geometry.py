"""One model's geometry, from its GGUF, from the parts of a split one, and from its config.json."""

import gguf
import numpy as np
import pytest

from inhouse.hardware.errors import Problem
from inhouse.models.catalog import lookup
from inhouse.models.metadata.geometry import estimated
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.metadata.shape import from_config, from_gguf
from tests.models.blank_models import SHAPES, write_blank


def per_layer(shape):
    return [(shape.cached(at), shape.slides(at), shape.state * shape.is_recurrent(at)) for at in range(shape.layers)]


@pytest.mark.parametrize("architecture", SHAPES)
def test_a_files_geometry_is_its_own(tmp_path, architecture):
    path = write_blank(tmp_path / "m.gguf", architecture)
    geometry, tensors = read_contents(path).geometry, gguf.GGUFReader(path).tensors
    assert per_layer(geometry.shape) == per_layer(SHAPES[architecture])
    assert geometry.size == sum(tensor.n_bytes for tensor in tensors)
    assert sum(geometry.experts) == sum(tensor.n_bytes for tensor in tensors if "_exps" in tensor.name)


def test_the_estimate_of_a_cards_share_is_never_under_the_recorded_one():
    entry = lookup("qwen2.5-coder-32b")
    geometry = estimated(entry.shape, entry.quantisation, entry.size)
    assert 18508.35 <= (geometry.size - geometry.embedding) / 2**20 < 18508.35 * 1.01


def test_a_split_model_is_read_whole_from_any_part(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=1)
    writer.add_block_count(2)
    for name, size in {"token_embd.weight": 8, "blk.0.a": 16, "blk.1.ffn_up_exps.weight": 32}.items():
        writer.add_tensor(name, np.ones(size, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    found = read_contents(tmp_path / "m-00002-of-00003.gguf")
    assert (found.model.path.name, found.model.parameters) == ("m-00001-of-00003.gguf", 56)
    assert (found.geometry.layers, found.geometry.experts) == ((64, 0), (0, 128))
    (tmp_path / "m-00003-of-00003.gguf").unlink()
    with pytest.raises(Problem, match=r"00003-of-00003\.gguf is missing"):
        read_contents(found.model.path)


@pytest.mark.parametrize(
    ("fields", "layers"),
    [
        pytest.param({"attention.sliding_window": 9}, [(128, False, 0)] * 2, id="a window with no known pattern"),
        pytest.param({"nextn_predict_layers": 1}, [(128, False, 0)], id="a layer for drafting"),
        pytest.param({"attention.shared_kv_layers": 1}, [(128, False, 0), (0, False, 0)], id="a shared cache"),
        pytest.param(
            {"attention.key_length": 576, "attention.key_length_mla": 192, "attention.head_count_kv": 1},
            [(576, False, 0)] * 2,
            id="latent attention",
        ),
        pytest.param(
            {"attention.head_count_kv": (0, 1), "shortconv.l_cache": 3},
            [(0, False, 128), (64, False, 0)],
            id="recurrent where there are no heads",
        ),
    ],
)
def test_each_layers_cache(fields, layers):
    fields = {"block_count": 2, "embedding_length": 64, "attention.head_count": 2} | fields
    named = {"general.architecture": "any"} | {f"any.{key}": value for key, value in fields.items()}
    assert per_layer(from_gguf(named, tied=False)) == layers


QWEN = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "vocab_size": 248320,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 8,
}


def test_a_config_gives_the_same_layers_as_the_catalog_and_about_the_size():
    shape, entry = from_config({"text_config": QWEN, "tie_word_embeddings": False}), lookup("qwen3.5-9b")
    assert per_layer(shape) == per_layer(entry.shape)
    assert estimated(shape, "Q4_K_M").size == pytest.approx(entry.size, rel=0.03)
