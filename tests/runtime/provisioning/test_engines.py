"""--engine, inhouse engines and inhouse cluster, in process, with scripts in place of pip and the engines."""

import json
import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.catalog import Unavailable
from inhouse.models.store import Store
from inhouse.runtime.cli.commands import cluster as cluster_command
from inhouse.runtime.cli.commands import serve
from inhouse.runtime.config.paths import locate
from inhouse.runtime.provisioning import cluster
from inhouse.runtime.provisioning.launching import prepare
from inhouse.serving.engines import environments
from inhouse.serving.engines.vllm.ray import Node
from tests.hardware.hosts import host
from tests.models.blank_models import write_folder
from tests.runtime.provisioning.test_choosing import home, inhouse, install, made, report, store, supplies

__all__ = ["home", "install"]

BIG = replace(host(128, [79]), nvcc="nvcc")


@pytest.fixture
def happened(home, install, monkeypatch):
    """What was installed and fetched, in order. An engine sees as many GPUs as the file `gpus` says."""
    log = home / "log"
    kernels = f"echo kernels >> {log}; [ ! -e {home}/no-kernels ]"
    python = install("python", f"case $2 in -c) echo asked >> {log}; cat {home}/gpus;; -m) {kernels};; esac")
    pip = install("pip", f'echo "$@" >> {log}; rm $2/bin/python; cp {python} $2/bin/python')
    install("gcc")
    monkeypatch.delenv("CC", raising=False)
    install("llama-server", "echo '  CUDA0: Test card (98304 MiB, 1 MiB free)'")
    (home / "gpus").write_text("1")
    log.touch()

    def pull(self, entry, convert, progress):
        log.write_text(f"{log.read_text()}{entry.name}\n")
        store(home, entry.name) if entry.form == "gguf" else write_folder(made(self.folder(entry) / "_").parent)

    monkeypatch.setattr(Store, "pull", pull)
    monkeypatch.setattr(environments, "PIP", (str(pip),))
    monkeypatch.setattr(environments, "require_space", lambda *_: None)
    monkeypatch.setattr("inhouse.runtime.cli.commands.engines.probe", lambda: host(14))
    return lambda: log.read_text().splitlines()


def prepared(machine=None, **settings):
    here = supplies(machine, **settings)
    return prepare(here.choose(here.settings.model), here), here.progress.notes


def test_the_engine_is_installed_and_seen_to_see_the_card_before_any_weights_are_fetched(happened):
    ready, _ = prepared(BIG)
    assert (ready.launch.engine, happened()[2:]) == ("vllm", ["kernels", "asked", "qwen3.8-27b:fp8"])
    assert "vllm==" in happened()[0]


def test_vllm_is_installed_even_if_its_kernels_cannot_be_had(home, happened):
    (home / "no-kernels").touch()
    ready, notes = prepared(BIG)
    assert (ready.launch.engine, "will compile its kernels" in notes[0]) == ("vllm", True)


def test_a_compiler_that_fails_is_found_out_before_anything_is_fetched(happened, install):
    install("gcc", "echo 'trial.c:1:10: fatal error: Python.h: No such file or directory' >&2; exit 1")
    with pytest.raises(Problem, match=r"Python\.h: No such file.*\n.*gcc python3-dev"):
        prepared(BIG, engine="vllm")
    assert happened() == []
    assert prepared(BIG)[0].name == "qwen3.8-27b:q8_0"


@pytest.mark.parametrize("answer", ["0", "no number"])
@pytest.mark.parametrize("model", [None, "qwen3.8-27b"])
def test_an_engine_of_our_choosing_that_fails_gives_way_aloud(home, happened, answer, model):
    (home / "gpus").write_text(answer)
    ready, notes = prepared(BIG, model=model)
    assert (ready.launch.engine, happened()[-1]) == ("llama-server", "qwen3.8-27b:q8_0")
    assert "qwen3.8-27b:fp8" not in happened()
    assert "on llama-server instead" in notes[-2]


def test_a_form_that_the_hub_refuses_gives_way_to_the_same_models_gguf(happened, monkeypatch):
    def pull(self, entry, convert, progress, real=Store.pull):
        if entry.form != "gguf":
            raise Unavailable("Refused.", "")
        real(self, entry, convert, progress)

    monkeypatch.setattr(Store, "pull", pull)
    assert prepared(BIG, model="qwen3.8-27b")[0].name == "qwen3.8-27b:q8_0"
    with pytest.raises(Unavailable):
        prepared(BIG, model="qwen3.8-27b:fp8")


def test_a_slow_build_is_reported_at_its_next_launch(home, happened):
    store(home, "qwen3.5-4b")
    made(Path(prepared()[0].launch.speed_record)).write_text('{"title": "It", "best": 1, "expected": 11}')
    assert "It has at best written 1.0 tokens a second" in prepared()[1][-1]


def test_without_nvcc_vllm_is_refused_before_anything_is_fetched(happened):
    with pytest.raises(Problem, match="no nvcc"):
        prepared(replace(BIG, nvcc=""), engine="vllm")
    assert happened() == []


def test_a_stored_form_is_kept_to_and_no_other_is_fetched(home, happened):
    store(home, "qwen3.8-27b")
    assert [prepared(BIG, model=model)[0].name for model in (None, "qwen3.8-27b")] == ["qwen3.8-27b"] * 2
    assert happened() == []


@pytest.mark.parametrize(
    ("engine", "model", "name"),
    [
        ("mlx", "qwen3.5-4b", "qwen3.5-4b:mlx-4bit"),
        ("transformers", "smollm2-135m", "smollm2-135m:bf16"),
        ("transformers", "acme/model", "acme/model:SAFETENSORS"),
        ("llama-cpp-python", "smollm2-135m", "smollm2-135m"),
        (None, "smollm2-135m:bf16", "smollm2-135m:bf16"),
        (None, "mlx-community/Qwen3.5-4B-MLX-4bit", "qwen3.5-4b:mlx-4bit"),
    ],
)
def test_a_name_means_the_form_that_the_engine_loads_and_means_it_again(engine, model, name):
    here = supplies(host(64), engine=engine)
    assert here.choose(model).name == here.choose(name).name == name


@pytest.mark.parametrize(
    ("engine", "model"), [("mlx", "qwen3.8-27b:q8_0"), ("llama-server", "qwen3.8-27b:fp8"), ("mlx", "m.gguf")]
)
def test_a_form_that_the_engine_cannot_load_is_wrong_usage(home, monkeypatch, engine, model):
    monkeypatch.chdir(home)
    (home / "m.gguf").touch()
    with pytest.raises(UsageProblem, match=f"{engine} cannot load"):
        supplies(engine=engine).choose(model)


def test_a_folder_is_loaded_where_it_lies(home, happened):
    folder = write_folder(made(home / "wé ights/_").parent)
    ready, _ = prepared(engine="transformers", model=str(folder))
    assert (str(folder) in ready.launch.command, (home / "models").exists()) == (True, False)


def test_engines_lists_installs_and_adopts(home, happened):
    def states():
        return {each["name"]: each["state"] for each in report("engines")["engines"]}

    assert list(states().values())[:4] == ["ready", "unavailable", "not installed", "not installed"]
    inhouse("engines", "install", "mlx")
    assert str(home / "bin/python") in inhouse("engines", "install", "vllm", "--python", str(home / "bin/python"))
    assert (states()["mlx"], states()["vllm"]) == ("ready", "ready")
    (home / "gpus").unlink()
    assert states()["mlx"] == "broken"


@pytest.mark.parametrize(
    "arguments",
    [
        "engines vllm",
        "engines install ollama",
        "engines install --backend opencl",
        "engines install --backend cuda",
        "engines install mlx --backend cuda",
        "engines install vllm --python /absent",
        "plan --engine ollama",
        "cluster head box --model m",
        "cluster head 127.0.0.1 --model m",
    ],
)
def test_wrong_usage(happened, arguments):
    with pytest.raises(UsageProblem):
        inhouse(*arguments.split())


def test_a_server_offers_the_stored_models_that_its_engine_loads(home, happened, monkeypatch):
    async def listing(site, listener, terminal):
        others.extend(site.served_models.stored().keys() - {site.served_models.first.name})

    others = []
    store(home, "qwen3.5-4b")
    write_folder(made(home / "models/qwen3.5-9b:fp8/_").parent)
    monkeypatch.setenv("INHOUSE_MEMORY", "false")
    monkeypatch.setattr(serve, "probe", lambda: BIG)
    monkeypatch.setattr(serve, "_serve", listing)
    monkeypatch.setattr(serve.backends, "loaded", lambda *_: nullcontext())
    monkeypatch.setattr(serve.Provisioner, "load_embedder", lambda *_, **__: None)
    with pytest.raises(KeyboardInterrupt):
        serve.serve({"model": "qwen3.8-27b:fp8", "engine": "vllm", "port": 0})
    assert others == ["qwen3.5-9b-fp8"]


def test_the_heads_model_is_launched_on_the_cluster_only_while_the_head_lives(home, happened):
    name, node = "qwen3.8-27b:fp8", Node("10.0.0.1", "eth0", "10.0.0.1:6379")
    with cluster.heading(locate(), cluster.Cluster(name, 2, node, name)):
        launch, record = prepared(BIG, model=name)[0].launch, json.loads((home / "cluster.json").read_text())
        assert not prepared(BIG, model="qwen3.5-9b:fp8")[0].launch.mounts
    assert ("on 2 hosts" in launch.title, launch.variables["RAY_ADDRESS"]) == (True, node.head)
    (home / "cluster.json").write_text(json.dumps({key: value for key, value in record.items() if key != "name"}))
    assert prepared(BIG, model=name)[0].launch.mounts  # As the first release wrote it.
    (home / "cluster.json").write_text(json.dumps(record | {"owner": [os.getpid(), 0]}))
    assert not prepared(BIG, model=name)[0].launch.mounts


def test_a_head_serves_a_folder_and_tells_the_workers_its_path(home, happened, monkeypatch, capsys):
    folder, launches = made(home / "my model/_").parent, []
    write_folder(folder)
    head = "inhouse.runtime.cli.commands.cluster"
    monkeypatch.setattr(f"{head}.probe", lambda: BIG)
    monkeypatch.setattr(f"{head}._node", lambda *_: Node("10.0.0.1", "eth0", "10.0.0.1:6379"))
    monkeypatch.setattr(f"{head}._ray", lambda *_, **__: nullcontext(lambda is_done: None))
    monkeypatch.setattr(f"{head}.child_process", lambda *_, **__: nullcontext(SimpleNamespace(returncode=0)))
    monkeypatch.setattr(serve, "serve", lambda flags: launches.append(prepared(BIG, **flags)[0].launch) or 0)
    cluster_command.head("10.0.0.1", 2, {"model": str(folder)})
    assert [*launches[0].mounts.values()] == [str(folder)]
    assert f"--model '{folder}'" in capsys.readouterr().err
