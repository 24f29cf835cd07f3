"""inhouse plan and inhouse models, and the choice of a model, in process on made-up hosts."""

import asyncio
import contextlib
import json
from dataclasses import replace
from itertools import pairwise

import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import elsewhere
from inhouse.models.catalog import Unavailable
from inhouse.models.fetching import hub
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.store import Store
from inhouse.runtime.cli.arguments import app
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.launching import prepare
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama import process
from inhouse.serving.planning.tuning import Tuning
from tests.hardware.hosts import host
from tests.hardware.search_path import install
from tests.models.blank_models import SHAPES, write_blank, write_blank_drafter
from tests.models.recorded_progress import RecordedProgress
from tests.scripted_models import write_model

__all__ = ["install"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, install):
    """With an engine that sees no card, a host of 14 GiB, and a hub that must not be asked."""
    install("llama-server")
    for name in ("HOME", "INHOUSE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("OLLAMA_MODELS", "INHOUSE_LLAMA_SERVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(elsewhere, "OLLAMA_SERVICE", tmp_path / "service")
    monkeypatch.setattr(hub, "remote_files", lambda entry, _: pytest.fail(f"The hub was asked for {entry.name}"))
    for module in ("cli.commands.plan", "cli.commands.models", "provisioning.pulling"):
        monkeypatch.setattr(f"inhouse.runtime.{module}.probe", lambda: host(14))
    return tmp_path


def inhouse(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def report(*arguments):
    return json.loads(inhouse(*arguments, "--json"))


def supplies(machine=None, **settings):
    return Provisioner(locate(), Settings(**settings), machine or host(14), RecordedProgress())


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def store(home, *names):
    for name in names:
        write_model(made(home / "models" / name / "model.gguf"))


def pull_with_ollama(home, name, architecture, **traits):
    blob = write_blank(made(home / f".ollama/models/blobs/sha256-{'a' * 64}"), architecture, **traits)
    layers = [{"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{'a' * 64}"}]
    made(home / f".ollama/models/manifests/registry.ollama.ai/library/{name}").write_text(
        json.dumps({"layers": layers})
    )
    return blob


def test_the_bar_is_the_budget():
    arguments = ("plan", "--gpu", "cuda:24GiB", "--ram", "64GiB")
    (card,), shown = report(*arguments)["gpus"], inhouse(*arguments)
    bar = next(line for line in shown.splitlines() if line.startswith("["))[1:-1]
    assert bar.count("#") / len(bar) == pytest.approx(card["parts"]["weights"] / card["total"], abs=0.02)
    assert all(words in shown for words in ("qwen3.8-27b", "wholly on the GPU", "131,072"))


def test_a_plan_names_its_engine_and_what_that_needs():
    big = ("plan", "--gpu", "cuda:80GiB", "--ram", "128GiB")
    assert (report(*big)["engine"], "CUDA toolkit" in report(*big)["reasons"][-1]) == ("vllm", True)
    assert report(*big, "--engine", "llama-server")["model"] == "qwen3.8-27b:q8_0"


@pytest.mark.parametrize(
    ("flags", "context"), [("", 8192), ("--parallel 2", 16384), ("--parallel 2 --engine vllm", 8192)]
)
def test_no_more_context_is_planned_than_the_requests_can_use(flags, context):
    found = report("plan", "smollm2-135m", "--gpu", "cuda:24GiB", "--context", "65536", *flags.split())
    assert found["context"] == context
    assert "No request gets more than the 8,192 tokens that the model was trained on." in found["reasons"]


def test_a_launch_says_that_a_context_is_beyond_the_model(home):
    here = supplies(model=str(write_blank(home / "m.gguf", "llama")), context=100_000)
    assert here.chooser.launch(here.choose(here.settings.model), 1).load.context == 65536
    assert here.progress.notes == ["m.gguf was trained on 65,536 tokens, so no request gets more."]


@pytest.mark.parametrize(
    "arguments",
    [
        "plan --gpu 24GiB",
        "plan --gpu cuda:24",
        "plan --gpu cuda:0GiB",
        "plan --gpu cuda:8GiB --gpu rocm:8GiB",
        "plan --gpu metal:8GiB --ram 16GiB",
        "plan --ram -1GiB",
        "plan --parallel 0",
        "plan all-minilm-l6-v2",
        "models show",
        "models qwen3.5-4b",
        "models remove qwen3.5-4b",
        "models show ollama:absent",
    ],
)
def test_wrong_usage(arguments):
    with pytest.raises(UsageProblem):
        inhouse(*arguments.split())


def test_what_cannot_fit_is_refused_before_any_download():
    with pytest.raises(Problem, match=r"(?s)needs .* 14\.0 GiB free.*take mellum2\.1"):
        inhouse("pull", "qwen2.5-coder-32b")
    named = supplies(model="qwen2.5-coder-32b")
    with pytest.raises(Problem, match=r"take mellum2\.1"):
        named.announce(named.choose("qwen2.5-coder-32b"), ask=False)


def test_a_model_for_demonstration_is_never_called_the_best():
    small = ("--gpu", "cuda:8GiB", "--ram", "32GiB", "--engine", "vllm")
    why = report("plan", *small)["reasons"][0]
    assert ("only fit for a demonstration" in why, "--engine llama-server" in why) == (True, True)
    with pytest.raises(Problem, match="take smollm2-135m:bf16, which is only fit for a demonstration"):
        inhouse("plan", "qwen3.5-9b", *small)


def test_when_nothing_fits_on_the_card_the_ram_is_not_blamed():
    with pytest.raises(Problem, match=r"(?s)needs 4\.\d GiB .* card has 3\.5 GiB free.*use llama-server"):
        inhouse("plan", "--gpu", "cuda:4GiB", "--ram", "32GiB", "--engine", "vllm")


def test_a_repository_that_cannot_fit_is_refused_by_its_header(home, monkeypatch):
    huge = SHAPES["llama"].model_copy(update={"kv_heads": 4096})
    geometry = read_contents(write_blank(home / "huge.gguf", "llama", huge)).geometry
    monkeypatch.setattr(hub, "geometry", lambda entry, progress: geometry)
    with pytest.raises(Problem, match="acme/huge needs"):
        inhouse("pull", "acme/huge")


def test_overcommit_lets_it_through_and_says_so(monkeypatch):
    monkeypatch.setenv("INHOUSE_OVERCOMMIT", "1")
    assert "more than the RAM has room for" in inhouse("plan", "qwen2.5-coder-32b")


@pytest.mark.parametrize(
    ("stored", "chosen", "said"),
    [
        ([], "mellum2.1", []),
        (["smollm2-1.7b", "mellum2.1", "qwen3.5-4b"], "mellum2.1", []),
        (["smollm2-1.7b", "qwen3.5-4b"], "qwen3.5-4b", ["inhouse pull mellum2.1"]),
        (["smollm2-1.7b", "smollm2-135m"], "smollm2-1.7b", ["demonstration", "inhouse pull mellum2.1"]),
        (["acme--tiny"], "acme/tiny", ["demonstration", "inhouse pull mellum2.1"]),
        (["qwen2.5-coder-32b"], "mellum2.1", ["No stored model fits"]),
    ],
)
def test_the_default_is_the_best_that_is_stored_or_else_the_pick(home, stored, chosen, said):
    store(home, *stored)
    here = supplies()
    assert here.choose(None).name == chosen
    assert len(here.progress.notes) == bool(said)
    assert all(words in here.progress.notes[0] for words in said)


def test_a_card_that_the_engine_does_not_see_is_not_chosen_for():
    here = supplies(host(14, [24]))
    assert here.choose(None).name == "mellum2.1"
    assert "does not see the Test card" in here.progress.notes[0]


def test_a_name_means_the_quantisation_that_is_stored_or_else_the_one_that_suits(home, install):
    install("llama-server", "echo '  CUDA0: Test card (98304 MiB, 1 MiB free)'")
    assert supplies(host(14, [15.5])).choose("qwen3.8-27b").name == "qwen3.8-27b:ud-q3_k_xl"
    store(home, "qwen3.8-27b")
    assert supplies(host(14, [15.5])).choose("qwen3.8-27b").name == "qwen3.8-27b"


@pytest.mark.parametrize(("named", "fault"), [(None, Unavailable), ("mellum2.1", Unavailable), (None, Problem)])
def test_only_a_refused_default_gives_way_to_the_next(home, monkeypatch, named, fault):
    def pull(self, entry, convert, progress):
        if entry.name == "mellum2.1":
            raise fault("The hub refused it.", "Try again.")
        store(home, entry.name)

    monkeypatch.setattr(Store, "pull", pull)
    here = supplies(model=named)
    if named or fault is Problem:
        with pytest.raises(fault):
            here.obtain(here.choose(named))
    else:
        assert here.obtain(here.choose(named)).name == "qwen3.5-4b"
        assert here.progress.notes == [
            "The hub refused it. Going down the list to qwen3.5-4b (2.6 GiB, and 641 MiB to see images)."
        ]


def test_models_of_ollama_lm_studio_and_the_users_are_used_where_they_lie(home):
    paths = {
        "ollama:coder": pull_with_ollama(home, "coder/latest", "qwen35"),
        "lmstudio:acme/m-q8_0": write_blank(made(home / ".lmstudio/models/acme/m-GGUF/m-Q8_0.gguf"), "mellum"),
        "ours": write_blank(made(home / "wé ights/m.gguf"), "llama"),
    }
    (home / "wé ights/mmproj-m.gguf").touch()
    (home / "models.toml").write_text('[ours]\npath = "~/wé ights"')
    made(home / ".ollama/models/manifests/registry.ollama.ai/library/half/latest").write_text('{"lay')
    listed = inhouse("models")
    assert listed.count("in place") == 3
    assert "cannot be loaded" not in listed
    for name, path in paths.items():
        here = supplies()
        assert (name in listed, here.model(here.choose(name)).path) == (True, path)
        with pytest.raises(UsageProblem, match="not in inhouse's store"):
            inhouse("models", "remove", name)
    assert report("models", "show", "ollama:coder:latest")["architecture"] == "hybrid"
    assert not (home / "models").exists()


def test_an_export_of_ollamas_that_cannot_load_is_named_with_the_catalogs_equivalent(home):
    fields = {"block_count": 24, "embedding_length": 2880, "expert_count": 32}
    pull_with_ollama(home, "gpt-oss/20b", "gptoss", shape=SHAPES["llama"], fields=fields)
    here = supplies()
    with pytest.raises(Problem, match=r"(?s)exported by Ollama.*as gpt-oss-20b"):
        backends.local(here.choose("ollama:gpt-oss:20b"), here)
    assert "cannot be loaded" in inhouse("models")


def test_the_engine_is_started_from_the_plan_and_its_failure_on_a_model_of_ollamas_has_a_remedy(
    home, install, monkeypatch
):
    @contextlib.asynccontextmanager
    async def serve(server, options, variables, name):
        launches.append(dict(pairwise(options)) | variables)
        raise Problem("It exited while loading.", "Lower --context.")
        yield

    launches = []
    monkeypatch.setattr(process, "serve", serve)
    install("llama-server", "echo '  CUDA0: Test card (98304 MiB, 1 MiB free)'")
    blob, here = pull_with_ollama(home, "coder/latest", "qwen35"), supplies(host(14, [24]), daemon=False)
    with pytest.raises(Problem, match="Ollama exports"):
        backend = backends.pooled(backends.pool_for(here), here.choose("ollama:coder"), here, 3, is_firm=True)
        asyncio.run(backend.held().__aenter__())
    (launch,) = launches
    expected = {"--model": str(blob), "--device": "CUDA0", "--n-gpu-layers": "5", "--ctx-size": "65536"}
    assert (expected | {"--parallel": "3", "--load-mode": "none"}).items() <= launch.items()


def test_a_folder_of_safetensors_is_planned_from_its_config_and_converted_once(home, monkeypatch):
    made(home / "tuned/config.json").write_text('{"n_layer": 3, "n_embd": 64, "n_head": 2, "n_positions": 2048}')
    (home / "tuned/model.safetensors").write_text("weights")
    sources = []
    monkeypatch.setattr(
        Provisioner, "_convert", lambda _, source, target, __: sources.append(source) or write_model(target)
    )
    assert report("plan", str(home / "tuned"))["context"] == 2048
    first, second = (here.model(here.choose("~/tuned")).path for here in (supplies(), supplies()))
    assert (first, sources) == (second, [home / "tuned"])
    inhouse("models", "remove", str(home / "tuned"))
    assert (first.exists(), (home / "tuned/model.safetensors").exists()) == (False, True)


def test_a_file_is_never_taken_for_the_stored_model_of_its_name(home, monkeypatch):
    monkeypatch.setenv("INHOUSE_MEMORY", "false")
    made(home / "models/qwen3.5-4b/kept").touch()
    write_model(made(home / "mine/qwen3.5-4b/m.gguf"))
    monkeypatch.chdir(made(home / "mine/qwen3.5-4b/inner/file").parent)
    assert str(home / "mine/qwen3.5-4b/m.gguf") in inhouse("pull", "..")
    assert (home / "models/qwen3.5-4b/kept").exists()


def test_models_lists_shows_and_removes(home):
    store(home, "qwen3.5-4b", "acme--tiny:Q8_0")
    (home / "models/qwen3.5-4b/model.gguf").write_text("GGUF")
    rows = {row["name"]: row for row in report("models")["models"]}
    assert [name for name, row in rows.items() if row["stored"]] == ["qwen3.5-4b", "acme/tiny:Q8_0"]
    assert "inhouse pull qwen3.5-4b" in rows["qwen3.5-4b"]["fault"]
    assert (rows["qwen2.5-coder-32b"]["placement"], rows["mellum2.1"]["placement"]) == ("does not fit", "cpu")
    assert all(words in inhouse("models", "show", "qwen3.8-27b") for words in ("Apache-2.0", "qwen3.8-27b:fp8 (vllm)"))
    for name in ("Qwen3.5-4B", "acme/tiny:q8_0"):
        assert "Removed" in inhouse("models", "remove", name)
    assert list((home / "models").iterdir()) == []


def test_a_drafter_is_launched_only_if_it_is_stored_and_the_tuning_asks_for_it(home, install):
    install("llama-server", "echo '  CUDA0: Test card (98304 MiB, 1 MiB free)'")
    write_blank(made(home / "models/qwen3.8-27b/model.gguf"), "qwen35")

    def drafter(**tuning):
        here = replace(supplies(host(32, [24])), tuning=Tuning(**tuning))
        return dict(pairwise(prepare(here.choose("qwen3.8-27b"), here).launch.command)).get("--model-draft")

    assert drafter(drafter=True) is None
    file = write_blank_drafter(made(home / "models/qwen3.8-27b-dflash2/model.gguf"), SHAPES["qwen35"])
    assert (drafter(drafter=True), drafter()) == (str(file), None)
    with pytest.raises(UsageProblem, match="is a drafter"):
        supplies().choose("qwen3.8-27b-dflash2")


def test_without_speculation_no_context_is_given_up_for_the_head(monkeypatch):
    arguments = ("plan", "qwen3.8-27b", "--gpu", "cuda:23GiB")
    with_head = report(*arguments)
    monkeypatch.setenv("INHOUSE_SPECULATION", "false")
    assert [(each["draft_head"], each["context"]) for each in (with_head, report(*arguments))] == [
        (True, 98304),
        (False, 131072),
    ]
