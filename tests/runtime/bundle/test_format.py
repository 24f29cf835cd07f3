import errno
import hashlib
import io
import json
import random
import shutil
import tarfile
import tracemalloc
from collections import namedtuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.hardware.errors import Problem
from inhouse.runtime.bundle import layout, manifest, parts, reading
from inhouse.runtime.bundle.manifest import Manifest, ManifestItem
from inhouse.runtime.bundle.packing import writing
from tests.models.recorded_progress import InterruptedProgress, RecordedProgress
from tests.runtime.bundle import tiny

WEIGHTS = b"weights:" + random.Random(0).randbytes(150_000)
LONG = f"mcp/{'très long/' * 20}a file"
FILES = {"models/m/model.gguf": WEIGHTS, LONG: b"", **tiny.link("models/n", "../models/m")}
with_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def verify(file, signers=None, into=None):
    return reading.verify(file, signers, RecordedProgress(), into)


@pytest.mark.parametrize("split", [None, 2**16])
def test_what_goes_in_comes_out_and_tar_reads_it_too(tmp_path, split):
    (program := tmp_path / "program").write_text("run")
    program.chmod(0o700)
    first = tiny.bundle(tmp_path / "b", FILES | {"bin/program": program}, split=split)
    verify(tmp_path / "b", into=(out := tmp_path / "out"))
    assert (out / "models/n/model.gguf").read_bytes() == WEIGHTS
    assert (out / LONG).exists() and (out / "bin/program").stat().st_mode & 0o777 == 0o755
    pieces = [file.read_bytes() for file in sorted(tmp_path.glob("b*"))]
    assert first.name == ("b.001" if split else "b") and max(map(len, pieces)) <= (split or 2**20)
    with tarfile.open(fileobj=io.BytesIO(b"".join(pieces)[8192:])) as tar:
        listed = json.load(tar.extractfile("manifest.json"))
        files = {info.name: hashlib.sha256(tar.extractfile(info).read()).hexdigest() for info in tar if info.isfile()}
    assert listed["format"] == 1
    assert {item["path"]: item["sha256"] for item in listed["items"] if "link" not in item} == {
        name: digest for name, digest in files.items() if not name.startswith("manifest.")
    }


def test_no_flipped_byte_goes_unnoticed(tmp_path):
    sources = {"python.tar": b"p", "installer.zip": b"i", LONG: b"x", **tiny.link("l", "python.tar")}
    (file,) = writing.write(tmp_path / "b", Manifest("1", 1, tiny.HERE), sources, RecordedProgress())
    whole = file.read_bytes()
    for at in [*range(0, len(whole), 23), len(whole) - 1]:
        tiny.flip(file, at)
        with pytest.raises(Problem, match="is damaged"):
            verify(file)
        file.write_bytes(whole)
    assert verify(file).trust == "It is not signed."


@pytest.mark.parametrize(
    ("place", "named"),
    [
        (b"weights:", "models/m/model.gguf has changed"),
        (b'"version"', "manifest.json does not match"),
        (b"Copy the bundle again.'", "install.sh has changed"),
        (b"models/m/model.gguf\0", "models/m/model.gguf is missing, or its header"),
    ],
)
def test_a_flipped_byte_is_refused_by_name(tmp_path, place, named):
    tiny.flip(file := tiny.bundle(tmp_path / "b", FILES), place)
    with pytest.raises(Problem, match=named):
        verify(file)


def test_every_changed_missing_and_extra_file_is_named(tmp_path):
    file = tiny.bundle(tmp_path / "b", FILES | {"gone": b"1"})
    tiny.repack(file, without=["gone"], extra=ManifestItem("stow\x1b[2Jaway"))
    tiny.flip(file, b"weights:")
    with pytest.raises(Problem) as refusal:
        verify(file, into=tmp_path / "out")
    for line in ("gone is missing\n", "stow\\x1b[2Jaway is extra", "models/m/model.gguf has changed"):
        assert line in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_a_second_member_of_one_name_is_extra(tmp_path):
    tiny.repack(file := tiny.bundle(tmp_path / "b", {"twice": b""}), extra=ManifestItem("twice"))
    with pytest.raises(Problem, match="twice is extra"):
        verify(file)


@pytest.mark.parametrize("size", [0, 100, 8192, -1])
def test_a_truncated_bundle_is_refused(tmp_path, size):
    (file := tiny.bundle(tmp_path / "b")).write_bytes(file.read_bytes()[:size])
    with pytest.raises(Problem, match=r"b is truncated" if size else "not an inhouse bundle"):
        verify(file)


def test_parts_that_are_missing_short_or_joined(tmp_path):
    tiny.bundle(tmp_path / "b", FILES, split=2**16)
    (tmp_path / "joined").write_bytes(b"".join(file.read_bytes() for file in sorted(tmp_path.glob("b.*"))))
    assert verify(tmp_path / "joined").manifest == verify(tmp_path / "b.002").manifest
    (tmp_path / "b.003").write_bytes(b"short")
    with pytest.raises(Problem, match=r"b\.003 is truncated"):
        verify(tmp_path / "b.001")
    for name in ("b.002", "b.001"):
        (tmp_path / name).unlink()
        with pytest.raises(Problem, match=f"{name}.* missing"):
            verify(tmp_path / "b.003")


@pytest.mark.parametrize(
    "files",
    [
        {"../up": b"x"},
        {"a/../../up": b"x"},
        {"/absolute": b"x"},
        tiny.link("a/link", "../.."),
        tiny.link("link", "/"),
        tiny.link("a/link", "../models") | {"a/LINK/file": b"x"},
        tiny.link("a/b/link", "../../c") | tiny.link("a/b/other", "link/../.."),
    ],
)
def test_a_path_or_link_that_points_outside_is_neither_packed_nor_unpacked(tmp_path, monkeypatch, files):
    files = {path.replace("/absolute", str(tmp_path / "up")): source for path, source in files.items()}
    with pytest.raises(Problem, match=r"points outside|behind a link"):
        tiny.bundle(tmp_path / "b", files)
    monkeypatch.setattr(writing, "escapes", lambda _: iter(()))
    with pytest.raises(Problem, match=f"{list(files)[-1]} (is a .* points outside|lies behind a link)"):
        verify(tiny.bundle(tmp_path / "b", files), into=tmp_path / "out")
    assert [file.name for file in tmp_path.iterdir()] == ["b"]


PATHS = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(["a", "b", "a/a", "a/b", "b/a/b"]), PATHS))
def test_links_that_are_let_through_stay_inside(tmp_path_factory, links):
    if not list(manifest.escapes([ManifestItem(path, link=target) for path, target in links.items()])):
        top = tmp_path_factory.mktemp("links").resolve()
        for path, target in links.items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).symlink_to(target)
        assert all((top / path).resolve().is_relative_to(top) for path in links if (top / path).exists())


@pytest.mark.parametrize("text", ["[]", "{", '{"format": 1}', '{"format": 2}', "[" * 10**5])
def test_a_manifest_that_makes_no_sense_is_refused(text):
    with pytest.raises(Problem, match=r"cannot be read|does not know"):
        manifest.decoded(text.encode())


@with_ssh
def test_only_a_listed_signer_is_accepted(tmp_path):
    (private, public), (_, other) = tiny.key(tmp_path, "ana"), tiny.key(tmp_path, "bo")
    file = tiny.bundle(tmp_path / "b", key=private)
    (listed := tmp_path / "list é").write_text(f"\ufeff# Us\r\nops@example.org {public.read_text().strip()}\r\n")
    assert verify(file, public).trust == "It is signed by ana."
    assert verify(file, listed).trust == "It is signed by ops@example.org."
    assert "--signers" in verify(file).trust
    with pytest.raises(Problem, match=r"wrong signer.*ED25519 key SHA256:"):
        verify(file, other)
    with pytest.raises(Problem, match="holds no SSH public key"):
        verify(file, private)
    listed.write_text(public.read_text().replace(" ana\n", ' #2 "Ana, à Paris"\n'))
    assert verify(file, listed).trust == "It is signed by 2-Ana-à-Paris."
    with pytest.raises(Problem, match="not signed"):
        verify(tiny.bundle(tmp_path / "unsigned"), public)


@with_ssh
def test_a_signature_does_not_carry_over_to_other_contents(tmp_path, monkeypatch):
    private, public = tiny.key(tmp_path, "ana")
    signature = writing.signing.sign(b"another manifest", private)
    monkeypatch.setattr(writing.signing, "sign", lambda *_: signature)
    with pytest.raises(Problem, match="not one of its manifest"):
        verify(tiny.bundle(tmp_path / "b", key=private), public)


def test_a_disk_that_is_or_becomes_full_and_an_interruption_leave_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    boot = dict.fromkeys(manifest.BOOT, b"x")
    with pytest.raises(KeyboardInterrupt):
        writing.write(tmp_path / "b", Manifest("1", 1, tiny.HERE), boot, InterruptedProgress())
    monkeypatch.setattr(parts.Stream, "write", full)
    with pytest.raises(Problem, match="b was not written: No space left"):
        tiny.bundle(tmp_path / "b", FILES, split=2**16)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(2048))
    with pytest.raises(Problem, match=r"needs \d+ KiB, but .* has 2 KiB free"):
        tiny.bundle(tmp_path / "b")
    assert not list(tmp_path.iterdir())


def test_a_large_file_is_streamed(tmp_path):
    with (large := tmp_path / "large").open("wb") as file:
        file.truncate(16 * layout.CHUNK)
    tracemalloc.start()
    try:
        reading.verify(tiny.bundle(tmp_path / "b", {"large": large}), None, progress := RecordedProgress())
        assert tracemalloc.get_traced_memory()[1] < 4 * layout.CHUNK
    finally:
        tracemalloc.stop()
    assert progress.shares == sorted(progress.shares) and len(progress.shares) > 16 and progress.shares[-1] > 0.99
