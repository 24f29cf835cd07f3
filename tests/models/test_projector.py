"""Finding the projector that goes with a GGUF file."""

import pytest

from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.metadata.projector import projectors_for
from tests.scripted_models import write_model, write_projector


@pytest.mark.parametrize(
    ("others", "found"),
    [
        (["mmproj-BF16.gguf", "mmproj-F32.gguf", "mmproj-F16.gguf"], "mmproj-F16.gguf"),
        (["Q8_0/A-9B-Q8_0-00001-of-00002.gguf", "imatrix_x.gguf", "mmproj-model-f16.gguf"], "mmproj-model-f16.gguf"),
        (["B-9B-Q4_K_M.gguf", "mmproj-B-9B-f16.gguf", "A-9B.mmproj-Q8_0.gguf"], "A-9B.mmproj-Q8_0.gguf"),
        (["B-9B-Q4_K_M.gguf", "mmproj-F16.gguf"], None),
        (["mmproj.txt"], None),
    ],
)
def test_a_projector_is_taken_only_where_it_is_clear_whose_it_is(others, found):
    model = "A-9B-UD-Q4_K_XL.gguf"
    assert next(iter(projectors_for(model, [model, *others])), None) == found


def test_a_projector_beside_a_file_counts_if_it_has_the_models_width(tmp_path):
    write_model(model := tmp_path / "mo dèle.gguf")
    write_projector(model, width=4096)
    assert read_contents(model).projector is None
    write_projector(model)
    contents = read_contents(model)
    assert (contents.projector, contents.geometry.vision > 0) == (tmp_path / "mmproj.gguf", True)


def test_a_damaged_projector_is_named_and_the_model_is_still_read(tmp_path):
    write_model(model := tmp_path / "model.gguf")
    (tmp_path / "mmproj.gguf").write_bytes(b"GGUF")
    contents = read_contents(model)
    assert (contents.projector, contents.geometry.vision) == (None, 0)
    assert "mmproj.gguf is truncated" in contents.projector_damage
