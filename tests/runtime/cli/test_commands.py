"""inhouse doctor, pull and sandbox."""

import json

import pytest

from inhouse.hardware.host import probe
from inhouse.serving.engines.llama.ways import Build, ways
from tests.models import loopback
from tests.models.mock_hub import REPOSITORY, MockHub
from tests.scripted_models import write_model, write_projector


def test_doctor_shows_the_host_and_what_is_ready(inhouse):
    (inhouse.home / "models/smollm2-135m").mkdir(parents=True)
    write_model(inhouse.home / "models/smollm2-135m/model.gguf")
    report, shown = json.loads(inhouse("doctor", "--json").out), inhouse("doctor")
    assert shown.status == 0
    assert report["engine"] == {"ok": True, "detail": str(inhouse.server)}
    assert report["models"] == ["smollm2-135m"]
    facts = (report["host"]["cpu"]["name"], f"{report['host']['cores']} usable", report["best_model"] or "none")
    assert all(fact in shown.out for fact in (*facts, str(inhouse.server), "smollm2-135m"))


def test_doctor_gives_a_remedy_for_each_missing_part(inhouse):
    inhouse.environment["PATH"] = str(inhouse.user)
    run = inhouse("doctor", llama_server=None)
    assert run.status == 3
    assert all(f"install -y {package}" in run.out for package in ("bubblewrap", "ripgrep"))
    assert ("install -y g++ cmake make" in run.out) == isinstance(ways(probe(), "cpu")[0], Build)


def test_a_model_that_was_stored_without_its_projector_says_so_and_gets_it_by_another_pull(inhouse, tmp_path):
    hub = MockHub()
    hub.files["m-Q4_K_M.gguf"] = inhouse.model.read_bytes()
    (inhouse.home / "models.toml").write_text(f'[m]\nrepository = "{REPOSITORY}"\nprojector.file = "mmproj-F16.gguf"')
    with loopback.serving(hub) as url:
        inhouse.environment["HF_ENDPOINT"] = url
        assert "will see no images" in inhouse("pull", "m").err
        assert "see images, run: inhouse pull m" in inhouse("run", "Hi.", model="m", replies=["Hello."]).err
        write_projector(tmp_path / "m.gguf")
        hub.files = {"mmproj-F16.gguf": (tmp_path / "mmproj.gguf").read_bytes()}
        assert inhouse("pull", "m").status == 0
    assert "Seeing images takes" in inhouse("plan", "m").out
    assert "sees no images" in inhouse("plan", "m", sight=False).out


def test_a_damaged_model_is_never_stored_and_one_damaged_later_is_replaced(inhouse):
    hub, whole = MockHub(), inhouse.model.read_bytes()
    with loopback.serving(hub) as url:
        inhouse.environment["HF_ENDPOINT"] = url
        hub.files["m-Q4_K_M.gguf"] = whole[:100]
        assert (inhouse("pull", REPOSITORY).status, list(inhouse.home.rglob("*.gguf"))) == (3, [])
        hub.files["m-Q4_K_M.gguf"] = whole
        assert inhouse("pull", REPOSITORY).status == 0
        assert json.loads(inhouse("doctor", "--json").out)["models"] == [REPOSITORY]
        (stored,) = inhouse.home.rglob("*.gguf")
        stored.write_bytes(whole[:100])
        assert f"inhouse pull {REPOSITORY}" in inhouse("doctor").out
        assert f"inhouse pull {REPOSITORY}" in inhouse("run", "Go.", model=REPOSITORY).err
        assert (inhouse("pull", REPOSITORY).status, stored.read_bytes()) == (0, whole)


def test_sandbox_runs_a_command_as_the_agent_would(inhouse):
    (inhouse.user / "secret").write_text("hush")
    (inhouse.project / "state").mkdir()
    (inhouse.project / "state/secret").write_text("hush")
    script = 'cat ~/secret state/secret; echo "$1$INHOUSE_ENDPOINT_KEY" | tee made; exit 7'
    run = inhouse("sandbox", "--", "sh", "-c", script, "sh", "--help", endpoint_key="hush", home="state")
    assert (run.status, run.out) == (7, "--help\n")
    assert (inhouse.project / "made").read_text() == "--help\n"


@pytest.mark.parametrize(("command", "status"), [(["no-such-program"], 127), ([], 2)])
def test_sandbox_with_nothing_to_run(inhouse, command, status):
    run = inhouse("sandbox", "--", *command)
    assert run.status == status
    assert "inhouse sandbox" in run.err
