"""Pulling a model into the store, from a mock hub."""

import errno
import hashlib
import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub as hf
import pytest
from huggingface_hub import constants, hf_api

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.catalog import Entry, Projector, lookup
from inhouse.models.fetching import hub as real_hub
from inhouse.models.fetching import retries
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.store import WEIGHTS, Store
from tests.models import loopback
from tests.models.blank_models import write_blank
from tests.models.mock_hub import REPOSITORY, MockHub
from tests.models.recorded_progress import InterruptedProgress, RecordedProgress

DATA = random.Random(0).randbytes(300_000)
SHA256 = hashlib.sha256(DATA).hexdigest()
PINNED = Entry(name="pinned", repository=REPOSITORY, files={"m-Q4_K_M.gguf": SHA256})
UNLISTED = Entry(name=REPOSITORY, repository=REPOSITORY)


@pytest.fixture
def use_hub(monkeypatch):
    """Does what HF_ENDPOINT does, which huggingface_hub reads only when it is imported."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)

    def use(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(hf_api.api, "endpoint", url)

    return use


@pytest.fixture(scope="module", autouse=True)
def own_session():
    hf.close_session()
    yield
    hf.close_session()


@pytest.fixture(autouse=True)
def hub(use_hub):
    hub = MockHub()
    hub.files["m-Q4_K_M.gguf"] = DATA
    with loopback.serving(hub) as url:
        use_hub(url)
        yield hub


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait for a busy server, which take no time."""
    waits = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=waits.append, time=lambda: 0))
    return waits


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "models")


def convert(source, target, quantisation):
    target.write_text(json.dumps([quantisation, {file.name: file.read_text() for file in source.iterdir()}]))


def pull(store, entry=PINNED, progress=None, convert=convert):
    store.pull(entry, convert, progress or RecordedProgress())
    return (store.folder(entry) / WEIGHTS).read_bytes()


def failure(store, entry=PINNED, kind=Problem, **options):
    """What a pull raises. It must leave no model, whole or half."""
    with pytest.raises(kind) as raised:
        pull(store, entry, **options)
    assert not store.has(entry)
    assert {path.suffix for path in store.root.iterdir()} <= {".lock", ".parts"}
    return raised.value


def test_a_pull_stores_the_weights_and_their_origin_and_nothing_else(store):
    progress = RecordedProgress()
    assert pull(store, progress=progress) == DATA
    files = {path.name: path for path in store.root.rglob("*") if path.is_file() and path.suffix != ".lock"}
    assert files.keys() == {WEIGHTS, "manifest.json"}
    assert json.loads(files["manifest.json"].read_text())["downloaded"] == {"m-Q4_K_M.gguf": SHA256}
    assert progress.shares == sorted(progress.shares)
    assert progress.shares[-1] == 1


def test_only_the_file_is_asked_for_and_with_the_users_token(store, hub):
    pull(store)
    assert set(hub.requests) == {(f"/{REPOSITORY}/resolve/main/m-Q4_K_M.gguf", "Bearer hf_test")}


def test_a_stored_model_needs_no_hub(store, hub):
    pull(store)
    hub.requests.clear()
    assert (pull(store), hub.requests) == (DATA, [])


@pytest.mark.parametrize("states_length", [True, False])
def test_a_dropped_connection_resumes_where_it_stopped(store, hub, states_length):
    hub.cuts, hub.states_length = [1000] * 5, states_length
    assert pull(store) == DATA
    assert hub.starts == [0, 1000, 2000, 3000, 4000, 5000]


def test_a_mirror_that_ignores_range_starts_the_file_again(store, hub):
    hub.cuts, hub.honours_range = [1000], False
    assert (pull(store), hub.starts) == (DATA, [0, 1000])


@pytest.mark.parametrize("states_length", [True, False])
def test_a_download_that_stalls_is_given_up_and_resumed_by_the_next_pull(store, hub, states_length):
    hub.cuts, hub.states_length = [1000] + [0] * 20, states_length
    assert "To resume, run: inhouse pull pinned" in failure(store).remedy
    hub.cuts, hub.starts = [], []
    assert (pull(store), hub.starts) == (DATA, [1000])


def test_a_busy_hub_is_waited_for_at_each_kind_of_request_and_as_long_as_it_asks(store, hub, waits):
    def asking(when):
        return 429, b"", {"Retry-After": when}

    listing, description = [(503,), (502,), None], [asking("40"), None]
    hub.busy = [*listing, *description, (500,), asking("Thu, 01 Jan 1970 00:01:30 GMT"), asking("soon")]
    progress = RecordedProgress()
    assert (pull(store, UNLISTED, progress), waits) == (DATA, [1, 2, 40, 1, 90, 4])
    assert "HTTP 429. Trying again in 40 s." in progress.notes[2]


@pytest.mark.parametrize(
    ("refusal", "seconds"), [((503,), 90), ((429, b"", {"Retry-After": "86400"}), 0), ((404,), 0), ((501,), 0)]
)
def test_waiting_has_an_end(store, hub, waits, refusal, seconds):
    hub.refusal = refusal
    assert (f"HTTP {refusal[0]}" in failure(store).cause, sum(waits)) == (True, seconds)


def test_ctrl_c_keeps_what_has_arrived(store, hub):
    failure(store, kind=KeyboardInterrupt, progress=InterruptedProgress())
    assert pull(store) == DATA
    assert hub.starts.count(0) == 1


@pytest.mark.parametrize("garble", [bytes.upper, lambda data: data + b"more"], ids=["changed", "longer"])
@pytest.mark.parametrize("name", ["weights.gguf", "config.json"])
def test_a_file_that_fails_its_checksum_is_deleted(store, hub, name, garble):
    entry = Entry(name="any", repository=REPOSITORY, files={name: ""})
    hub.files[name], hub.garble = DATA, garble
    assert "checksum" in failure(store, entry).cause
    assert not list(store.root.glob(".*.parts/*"))


def test_a_file_replaced_since_it_was_pinned_is_not_downloaded(store, hub):
    hub.files["m-Q4_K_M.gguf"] = b"other weights"
    assert "has been replaced" in failure(store).cause
    assert hub.starts == []


@pytest.mark.parametrize("entry", [PINNED, UNLISTED], ids=["file", "listing"])
@pytest.mark.parametrize(("status", "remedy"), [(401, "HF_TOKEN"), (403, "HF_TOKEN"), (404, "name"), (503, "Wait")])
def test_a_refusal_has_its_remedy(store, hub, entry, status, remedy):
    hub.refusal = (status,)
    problem = failure(store, entry)
    assert f"HTTP {status}" in problem.cause
    assert remedy in problem.remedy


@pytest.mark.parametrize("entry", [PINNED, UNLISTED], ids=["file", "listing"])
@pytest.mark.parametrize("page", [b"<html>Sign in</html>", b"[]", b"{}"])
def test_a_server_that_is_no_hub_is_named(store, hub, entry, page):
    hub.refusal = (200, page)
    assert "HF_ENDPOINT" in failure(store, entry).remedy


def test_a_refused_connection_is_explained(store, use_hub):
    with loopback.refusing() as url:
        use_hub(url)
        problem = failure(store)
    assert url in problem.cause
    assert "Check the connection" in problem.remedy


def test_offline_mode_is_named_as_the_reason(store, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in failure(store).cause
    assert hub.requests == []


def test_too_little_disk_is_said_before_the_download(store, hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=len(DATA) - 1))
    assert "INHOUSE_HOME" in failure(store).remedy
    assert hub.starts == []


def test_what_has_arrived_needs_no_new_disk(store, hub, monkeypatch):
    hub.cuts = [1000] + [0] * 20
    failure(store)
    hub.cuts = []
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=len(DATA) - 1000))
    assert pull(store) == DATA


def test_a_disk_that_fills_during_the_download_leaves_no_model(store, monkeypatch):
    real = Path.open
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, mode: real(Path("/dev/full") if mode == "wb" else path, mode))
        assert failure(store, kind=OSError).errno == errno.ENOSPC
    assert pull(store) == DATA


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["m-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "m-q4_k_m.gguf", "model.safetensors"], "m-q4_k_m.gguf"),
        (["README.md", "only-f16.gguf"], "only-f16.gguf"),
    ],
)
def test_a_repositorys_ready_gguf_is_taken(store, hub, names, chosen):
    hub.files = {name: name.encode() for name in names}
    assert pull(store, UNLISTED) == chosen.encode()


@pytest.mark.parametrize("names", [["pytorch_model.bin"], ["m-Q2_K.gguf", "m-Q8_0.gguf"]])
def test_a_repository_with_nothing_to_run_is_wrong_usage(store, hub, names):
    hub.files = dict.fromkeys(names, b"")
    assert "--model" in failure(store, UNLISTED, UsageProblem).remedy


def test_a_split_gguf_of_the_named_quantisation_is_taken_whole(store, hub):
    names = ["m-Q4_K_M.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf"]
    hub.files, entry = {name: name.encode() for name in names}, lookup(f"{REPOSITORY}:q8_0")
    store.pull(entry, convert, RecordedProgress())
    assert store.weights(entry).read_text() == names[2]
    assert store.weights(entry).with_name("model-00002-of-00002.gguf").read_text() == names[1]
    assert store.entries({}) == [entry]


def test_files_are_chosen_among_those_of_the_entrys_revision(store, hub):
    failure(store, UNLISTED.model_copy(update={"revision": "older"}))
    assert hub.requests[0][0] == f"/api/models/{REPOSITORY}/revision/older"


def test_a_named_quantisation_is_never_swapped_for_another(store):
    assert "Q6_K" in failure(store, lookup(f"{REPOSITORY}:Q6_K"), UsageProblem).cause


def test_a_repositorys_geometry_is_read_from_the_start_of_its_file(hub, tmp_path, monkeypatch):
    file = write_blank(tmp_path / "m.gguf", "qwen35")
    hub.files, hub.cuts = {"m.gguf": file.read_bytes()}, [100_000]
    monkeypatch.setattr(real_hub, "HEADER", 50_000)
    assert real_hub.geometry(UNLISTED, RecordedProgress()) == read_contents(file).geometry


@pytest.mark.parametrize(
    ("config", "layers"),
    [(b'{"n_layer": 3, "n_embd": 64, "n_head": 2}', 3), (b"{}", None), (b"[]", None), (b"\xff", None)],
)
def test_a_repository_of_safetensors_is_judged_by_its_config(hub, config, layers):
    hub.files = {"model.safetensors": b"weights", "tokenizer_config.json": b"{}", "config.json": config}
    geometry = real_hub.geometry(UNLISTED, RecordedProgress())
    assert (geometry and geometry.shape.layers, len(hub.starts)) == (layers, 1)


def test_safetensors_are_converted_without_the_repositorys_code(store, hub):
    hub.files = {"model.safetensors": b"weights", "config.json": b"{}", "modeling.py": b"code", "onnx/a.json": b"1"}
    assert json.loads(pull(store, UNLISTED)) == ["Q4_K_M", {"model.safetensors": "weights", "config.json": "{}"}]
    assert {path.name for path in store.folder(UNLISTED).iterdir()} == {WEIGHTS, "manifest.json"}


def test_a_failed_conversion_keeps_the_download(store, hub):
    def fails(source, target, quantisation):
        target.write_text("half")
        raise Problem("Converting failed.", "Try again.")

    hub.files = {"model.safetensors": b"weights"}
    failure(store, UNLISTED, convert=fails)
    assert b"weights" in pull(store, UNLISTED)
    assert hub.starts == [0]


def test_weights_pulled_by_their_repository_serve_an_entry_that_pins_the_same_files(tmp_path):
    store = Store(tmp_path)
    store.pull(UNLISTED, None, RecordedProgress())
    assert store.weights(PINNED) == store.weights(UNLISTED)
    assert store.entries({PINNED.name: PINNED}) == [PINNED]
    assert not store.has(PINNED.model_copy(update={"files": {"m-Q4_K_M.gguf": "0" * 64}}))


SEEING = PINNED.model_copy(update={"projector": Projector(file="mmproj-F16.gguf", sha256=SHA256)})


@pytest.mark.parametrize("entry", [SEEING, UNLISTED])
def test_a_projector_is_pulled_with_the_weights_and_its_checksum_recorded(store, hub, entry):
    hub.files |= {"mmproj-F32.gguf": b"larger", "mmproj-F16.gguf": DATA}
    pull(store, entry)
    assert (store.folder(entry) / "mmproj.gguf").read_bytes() == DATA
    assert store.recorded_digests(entry) == {WEIGHTS: SHA256, "mmproj.gguf": SHA256}


@pytest.mark.parametrize("files", [{}, {"mmproj-F16.gguf": b"replaced"}])
def test_a_projector_that_cannot_be_had_leaves_the_model_whole_and_can_be_added_later(store, hub, files):
    hub.files |= files
    progress = RecordedProgress()
    assert pull(store, SEEING, progress) == DATA
    assert "will see no images" in progress.notes[-1]
    hub.files["mmproj-F16.gguf"] = DATA
    store.pull_projector(SEEING, progress)
    assert store.recorded_digests(SEEING) == {WEIGHTS: SHA256, "mmproj.gguf": SHA256}
