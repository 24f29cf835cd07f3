import io
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import asdict, replace
from importlib import metadata
from io import BytesIO
from pathlib import Path

import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models import shipped
from inhouse.runtime.bundle import reading
from inhouse.runtime.bundle.packing import creating, engines, licences, target, wheels
from inhouse.runtime.bundle.packing.contents import BundleContents, Component
from inhouse.runtime.cli.arguments import app
from inhouse.runtime.config import manuals
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.knowledge.indexing import open_shelf
from inhouse.runtime.mcp_client import listed, packages
from inhouse.runtime.provisioning.library import Library
from inhouse.serving.engines.llama.ways import TOOLS, Build, Release
from tests.hardware.hosts import host
from tests.models.recorded_progress import RecordedProgress
from tests.scripted_models import write_model, write_projector

RHEL_9 = replace(host(instruction_sets=("avx2", "sse4_2")), glibc=(2, 34))
UBUNTU = replace(RHEL_9, glibc=(2, 39))
MAC = replace(host(), system="Darwin", machine="arm64")
CARDS = host(cards_gib=[24]).gpus


def bundle(*words):
    return CliRunner().invoke(app, ["bundle", *map(str, words)], catch_exceptions=False)


def described(folder, machine, encoding="utf-8"):
    (file := folder / "host.json").write_text(json.dumps({"format": 1, "host": asdict(machine)}), encoding)
    return file


@pytest.fixture
def fetched(in_process, monkeypatch):
    """Stand-ins for what comes from conda-forge, the index and the hub, which make test-airgap really fetches."""
    python = BundleContents({"python.tar": b"p"}, (Component("python", "3", "Python-2.0"),))
    monkeypatch.setattr(creating, "interpreter", lambda *_, **__: python)
    monkeypatch.setattr(wheels, "core", lambda *_: BundleContents({"installer.zip": b"i"}))
    monkeypatch.setattr(
        engines, "engine_for", lambda name, *_: BundleContents({f"engines/{name}/x": b""}, glibc=(2, 31))
    )
    (embedder := locate().models / "all-minilm-l6-v2").mkdir(parents=True, exist_ok=True)
    (embedder / "model.onnx").touch()
    monkeypatch.setenv("INHOUSE_OFFLINE", "true")


def test_the_far_side_finds_a_model_and_a_server_but_no_secret(fetched, tmp_path, monkeypatch):
    write_model(model := tmp_path / "My Model.gguf")
    write_projector(model, "mmproj-My Model-F16.gguf")
    raw = {"command": "npx", "args": ["-y", "clock"], "env": {"KEY": "hunter2", "ZONE": "${TZ}"}, "token": "hunter2"}
    listed.store(locate().config / listed.FILE, "clock", raw)
    package = packages.wanted(listed.ServerConfig(**raw))
    (own := packages.home(locate()) / package.folder / "node_modules/clock").mkdir(parents=True)
    (own / "package.json").write_text('{"name": "clock", "version": "1.0", "license": "MIT"}')
    (own / "LICENSE").write_text("MIT")
    (own.parents[1] / packages.RECORD).write_text('{"format": 1, "program": "node_modules/clock/package.json"}')

    made = bundle("create", tmp_path / "b", "--model", model, "--mcp", "clock", "--for", described(tmp_path, RHEL_9))
    assert "is named local/my-model" in made.stderr and "set: KEY\n" in made.stderr
    assert b"hunter2" not in (data := (tmp_path / "b").read_bytes()) and str(tmp_path).encode() not in data
    shown = bundle("verify", tmp_path / "b").stdout
    assert "Linux on x86_64 with glibc 2.31 or later" in shown and "all-minilm-l6-v2, local/my-model" in shown

    reading.verify(tmp_path / "b", None, RecordedProgress(), release := tmp_path / "release")
    (release / shipped.MARK).touch()
    monkeypatch.setattr(shipped, "RELEASE", release)
    empty = Paths(*[tmp_path / "empty"] * 3)
    library = Library(empty, RecordedProgress())
    assert library.file(library.find("local/my-model")).read_bytes() == model.read_bytes()
    assert library.contents(library.find("local/my-model")).projector.is_relative_to(release)
    server = listed.everything(empty, tmp_path, pytest.fail)["clock"].server
    assert server.env == {"KEY": "${KEY}", "ZONE": "${TZ}"} and packages.find(packages.wanted(server), empty)
    assert (release / "node").is_symlink() and list((release / "licences").rglob("LICENSE"))
    bill = json.loads((release / "sbom.cdx.json").read_bytes())
    assert {each["name"] for each in bill["components"]} == {"python", "clock", "all-minilm-l6-v2", "local/my-model"}


def test_the_far_side_has_the_pages_of_the_manuals_and_inhouse_s_own(fetched, tmp_path, monkeypatch):
    (folder := tmp_path / "pump guide").mkdir()
    (folder / "valves.md").write_text("Close the inlet valve first.")
    (folder / ".env").write_text("KEY=hunter2")
    manuals.add(locate(), "pump", folder)
    target = ("--for", described(tmp_path, RHEL_9))
    assert "--no-docs: pump" in bundle("create", tmp_path / "b", *target).stderr
    bundle("create", tmp_path / "without", "--no-docs", *target)
    assert b"hunter2" not in (tmp_path / "b").read_bytes() and b"inlet" not in (tmp_path / "without").read_bytes()

    reading.verify(tmp_path / "b", None, RecordedProgress(), release := tmp_path / "release")
    (release / shipped.MARK).touch()
    monkeypatch.setattr(shipped, "RELEASE", release)
    shelf = open_shelf(Paths(*[tmp_path / "empty"] * 3), None)
    shelf.index.refresh()
    assert shelf.search("inlet valve", 1)[0].hit.name == str(release / "manuals/pump/valves.md")
    wheel = zipfile.ZipFile(io.BytesIO(wheels._own_wheel(metadata.distribution("inhouse"))))
    assert "inhouse/docs/permissions.md" in wheel.namelist()


@pytest.mark.parametrize(
    ("words", "machine", "named"),
    [
        ("--split big", RHEL_9, "not a size"),
        ("--engine ollama", RHEL_9, "no engine named"),
        ("--engine vllm", RHEL_9, "NVIDIA card"),
        ("--engine mlx", MAC, "Make the bundle on Darwin"),
        ("--mcp absent", RHEL_9, "no MCP server named"),
        ("--sign absent", RHEL_9, "absent is not an SSH key|needs ssh-keygen"),
        ("--model qwen3.8-27b", replace(RHEL_9, ram=2**31), "needs"),
        ("", replace(RHEL_9, glibc=(2, 17)), "has glibc 2.17"),
        ("", replace(RHEL_9, machine="s390x"), "no bundle for Linux on s390x"),
        ("", replace(host(instruction_sets=()), glibc=(2, 34)), "lacks SSE4.2"),
        ("", replace(RHEL_9, cores="many"), r"host\.cores in"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_fetched(fetched, tmp_path, monkeypatch, words, machine, named):
    monkeypatch.setattr(creating, "interpreter", pytest.fail)
    with pytest.raises(Problem, match=named):
        bundle("create", tmp_path / "b", "--for", described(tmp_path, machine), *words.split())


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_wrong_passphrase_is_refused_before_anything_is_fetched(fetched, tmp_path, monkeypatch):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-a1", "-N", "right one", "-f", tmp_path / "key"], check=True)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("SSH_ASKPASS", "echo")
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    monkeypatch.setattr(creating, "interpreter", pytest.fail)
    with pytest.raises(Problem, match="incorrect passphrase"):
        bundle("create", tmp_path / "b", "--for", described(tmp_path, RHEL_9), "--sign", tmp_path / "key")


def test_a_component_without_its_licence_gets_the_standard_text_or_is_named(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "database.whl", "w") as archive:
        for name in ("One-1.0", "Two", "Three"):
            archive.writestr(f"{name}.LICENSE", f"---\nkey: k\nspdx_license_key: {name}\nmore: m\n---\n\n{name} says")
    monkeypatch.setattr(wheels, "downloaded", lambda *_: tmp_path)
    components = [Component("a", "1", "one-1.0 OR Two"), Component("b", "1", "Three", has_licence_text=True)]
    found = licences.missing_texts([*components, Component("c", "1", "Own")], tmp_path, progress := RecordedProgress())
    assert found.files == {"licences/standard/one-1.0.txt": b"One-1.0 says", "licences/standard/two.txt": b"Two says"}
    assert progress.notes == ["The bundle goes without the text of c's licence, which is Own."]


def test_a_file_is_not_overwritten(fetched, tmp_path):
    (file := tmp_path / "b").write_text("mine")
    with pytest.raises(Problem, match="exists"):
        bundle("create", file)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_description_is_read_as_windows_saves_it(tmp_path, encoding):
    machine = replace(RHEL_9, gpus=CARDS).idle()
    assert target.read(described(tmp_path, machine, encoding)) == machine


def test_the_script_agrees_with_the_probe(tmp_path):
    (smi := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '24564, 8.9, 580.65.06, NVIDIA \"RTX\" 4090'")
    smi.chmod(0o755)
    script, variables = bundle("host-script").stdout.encode(), {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    (file := tmp_path / "host.json").write_bytes(subprocess.check_output("/bin/sh", input=script, env=variables))
    told, real = target.read(file), probe()
    assert (told.system, told.machine, told.glibc, told.cpu) == (real.system, real.machine, real.glibc, real.cpu)
    card = told.gpus[0]
    assert (card.name, card.memory, card.compute_capability) == ("NVIDIA RTX 4090", 24564 * 2**20, (8, 9))


def test_an_engine_is_never_one_tuned_to_this_cpu_and_no_gpu_is_passed_over():
    def ways(machine, here):
        return engines.ways_across(machine, here)

    assert ways(RHEL_9, UBUNTU) == [Build("cpu", TOOLS), Build("cpu")]
    assert ways(UBUNTU, MAC) == [Release("cpu", "ubuntu-x64"), Build("cpu")]
    assert ways(replace(RHEL_9, machine="aarch64"), UBUNTU) == [Build("cpu")]
    assert [way.backend for way in ways(replace(UBUNTU, gpus=CARDS), UBUNTU)] == ["cuda", "cuda", "vulkan"]
    (only,) = ways(replace(RHEL_9, gpus=CARDS), UBUNTU)
    assert only.backend == "cuda" and only.toolchain
    with pytest.raises(Problem, match="No llama-server for the Test card"):
        ways(replace(RHEL_9, gpus=CARDS), MAC)


@pytest.mark.parametrize("record", ["METADATA", "PKG-INFO"])
def test_the_wheel_of_inhouse_has_its_data_and_pip_accepts_it(tmp_path, record):
    (installed,) = Path(sysconfig.get_path("purelib")).glob("inhouse-*.dist-info")
    (shutil.copytree(installed, tmp_path / "info") / "METADATA").rename(tmp_path / "info" / record)
    own = metadata.Distribution.at(tmp_path / "info")
    (wheel := tmp_path / f"inhouse-{own.version}-py3-none-any.whl").write_bytes(wheels._own_wheel(own))
    options = ["--no-index", "--no-deps", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, wheel], check=True)
    assert (tmp_path / "site/bin/inhouse").exists() and (tmp_path / "site/inhouse/models/catalog.toml").exists()
    assert not [name for name in zipfile.ZipFile(BytesIO(wheel.read_bytes())).namelist() if re.search(r"\.pyc$", name)]
