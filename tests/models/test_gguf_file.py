"""inhouse's reader, against files that the gguf package writes."""

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import ModelFile, read_contents

TOKENS = {"<s>": "CONTROL", "</s>": "CONTROL", "é": "NORMAL", "<think>": "USER_DEFINED", "<0x0A>": "BYTE"}
TEMPLATE = "{{ messages }} ✓"


def write(path, alignment=32, vocabulary=True):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_custom_alignment(alignment)
    for kind in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"):
        getattr(writer, f"add_{kind}")(f"other.{kind}", 1)
    writer.add_array("other.nested", [["a", "b"], ["c"]])
    if vocabulary:
        writer.add_context_length(4096)
        writer.add_chat_template(TEMPLATE)
        writer.add_token_list(list(TOKENS))
        writer.add_token_types([gguf.TokenType[kind].value for kind in TOKENS.values()])
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(1)
        writer.add_add_bos_token(True)
    writer.add_tensor("plain", np.ones((3, 5), np.float32))
    # These 64 blocks of 34 bytes end on either alignment, so that no padding follows them.
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("quantised", gguf.quantize(np.ones((64, 32), np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("alignment", [32, 128])
def test_what_was_written_is_read(tmp_path, alignment):
    path = write(tmp_path / "model.gguf", alignment)
    added = ("<s>", "</s>", "<think>")
    assert read_contents(path).model == ModelFile(
        path, 3 * 5 + 64 * 32, 4096, TEMPLATE, added, "<s>", "</s>", adds_bos=True
    )


def test_optional_fields_may_be_absent(tmp_path):
    path = write(tmp_path / "model.gguf", vocabulary=False)
    assert read_contents(path).model == ModelFile(path, 3 * 5 + 64 * 32, 0, "", (), "", "", adds_bos=False)


@pytest.mark.parametrize("alignment", [32, 128])
def test_a_file_cut_anywhere_is_called_truncated(tmp_path, alignment):
    path = write(tmp_path / "model.gguf", alignment)
    with path.open("r+b") as file:
        for size in reversed(range(len("GGUF"), path.stat().st_size)):
            file.truncate(size)
            with pytest.raises(Problem, match=r"model\.gguf is truncated.*\nDownload or copy"):
                read_contents(path)


@pytest.mark.parametrize("content", [b"", b"GG", b"<!DOCTYPE html>", b"version https://git-lfs"])
def test_another_kind_of_file_is_named_as_such(tmp_path, content):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(Problem, match="is not a GGUF file"):
        read_contents(tmp_path / "model.gguf")


def test_a_damaged_header_is_read_or_reported_but_never_crashes(tmp_path):
    path = write(tmp_path / "model.gguf")
    whole = path.read_bytes()

    @settings(max_examples=300)
    @given(st.integers(4, gguf.GGUFReader(path).data_offset), st.binary(min_size=1, max_size=8))
    def damage(at, noise):
        path.write_bytes(whole[:at] + noise + whole[at + len(noise) :])
        try:
            model = read_contents(path).model
        except Problem as problem:
            assert "truncated" in problem.cause
        else:
            assert (type(model.context), type(model.template)) == (int, str)

    damage()
