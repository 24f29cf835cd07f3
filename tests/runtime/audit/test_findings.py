import json
import socket
import struct
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.hardware.errors import Problem
from inhouse.models import shipped
from inhouse.models.catalog import lookup
from inhouse.models.store import Store
from inhouse.runtime.audit import files
from inhouse.runtime.audit.addresses import Place, name_asked, place_of
from inhouse.runtime.audit.recording import Contact, Recording
from inhouse.runtime.audit.report import Report
from inhouse.runtime.audit.workload import WorkDone
from inhouse.runtime.bundle import layout
from inhouse.runtime.bundle.manifest import Manifest, ManifestItem, Platform
from inhouse.runtime.cli.commands.audit import audit
from inhouse.runtime.config.paths import Paths

CLEAN = Report(
    "1", "now", WorkDone("task", "done", 2, 1, 1, 1, ["m"]), Recording(frozenset()), "bubblewrap", None, [], []
)


@pytest.mark.parametrize(
    ("host", "port", "reach"),
    [("::1", 80, "local"), ("::ffff:127.0.0.1", 80, "local"), ("2001:db8::1", 80, "outside"), ("::1", 53, "resolver")],
)
def test_where_an_ipv6_address_leads(host, port, reach):
    packed = struct.pack("H", socket.AF_INET6) + struct.pack("!HI", port, 0) + socket.inet_pton(socket.AF_INET6, host)
    assert place_of(packed).reach == reach


@pytest.mark.parametrize(
    ("path", "message", "name"),
    [
        (b"/var/run/nscd/socket", struct.pack("iii", 2, 14, 10) + b"a.invalid\0", "a.invalid"),
        (b"/var/run/nscd/socket", struct.pack("iii", 2, 14, 10) + b"localhost\0", None),
        (b"/var/run/nscd/socket", struct.pack("iii", 2, 0, 5) + b"root\0", None),
        (b"/run/systemd/resolve/io.systemd.Resolve", b'{"parameters":{"name":"a.invalid"}}\0', "a.invalid"),
    ],
)
def test_a_look_up_through_a_service_is_named(path, message, name):
    assert name_asked(place_of(struct.pack("H", socket.AF_UNIX) + path + b"\0"), message) == name


@given(st.sampled_from([1, 2, 10, 17]), st.binary(max_size=40), st.sampled_from(["nscd", "bus", "resolver"]))
def test_any_bytes_can_be_read(family, data, reach):
    place_of(struct.pack("H", family) + data)
    assert name_asked(Place("", reach, 53), data) or reach != "resolver"


def test_nothing_passes_that_was_not_seen_whole():
    blind = Recording(frozenset(), blind={"A program cannot be read."})
    assert CLEAN.verdict == "passed"
    for change in ({"seen": blind}, {"sandbox": "docker"}, {"work": replace(CLEAN.work, replies=0)}):
        assert replace(CLEAN, **change).verdict == "inconclusive"
    failed = replace(CLEAN, seen=replace(blind, attempts=Counter([Contact("connect", "there", "curl")])))
    assert failed.conclusion.startswith("Failed")
    assert failed.sections()["Attempts to leave this machine"] == ["connect there: curl (1)"]


def test_a_changed_model_is_named(tmp_path):
    store, entry = Store(tmp_path), lookup("smollm2-135m")
    (folder := store.folder(entry)).mkdir()
    (weights := folder / "model.gguf").write_text("as it came")
    (first,) = files.checksums(weights, store.recorded_digests(entry))
    (folder / "manifest.json").write_text(json.dumps({"downloaded": {"its-name-Q4.gguf": first.sha256}}))
    (second,) = files.checksums(weights, store.recorded_digests(entry))
    weights.write_text("changed")
    (third,) = files.checksums(weights, store.recorded_digests(entry))
    assert (first.record, second.record, third.record) == ("none", "matches", "differs")
    assert list(replace(CLEAN, checksums=[third]).warnings()) == [f"{weights} has changed since it came."]


def test_a_file_is_exposed_only_if_the_whole_way_to_it_is_open():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        paths = Paths(home := Path(name), home, home / "cache")
        for file in (paths.settings, home / "not-ours.txt"):
            file.touch()
            file.chmod(0o644)
        assert files.modes(paths)[0].exposed == []
        home.chmod(0o755)
        assert files.modes(paths)[0].exposed == [str(paths.settings)]


def test_the_audit_downloads_nothing(in_process):
    with pytest.raises(Problem, match="downloads nothing, and smollm2-135m is not here"):
        audit(None, None, {"model": "smollm2-135m"}, as_json=False)


def test_what_a_bundle_brought_is_compared_with_its_manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "RELEASE", tmp_path)
    (weights := tmp_path / "model.gguf").write_bytes(b"weights")
    items = (ManifestItem(weights.name, 7, layout.digest(b"weights")),)
    (tmp_path / shipped.MARK).write_bytes(Manifest("1", 1, Platform("Linux", "x86_64"), items=items).encoded())
    assert next(files.checksums(weights, {})).record == "matches"
    weights.write_bytes(b"Weights")
    assert next(files.checksums(weights, {})).record == "differs"
