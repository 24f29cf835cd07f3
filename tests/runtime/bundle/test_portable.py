from dataclasses import replace

from inhouse.hardware.host import probe
from inhouse.runtime.bundle.packing import portable
from inhouse.serving.engines.llama.build import LlamaCpp
from inhouse.serving.engines.llama.ways import Build
from tests.models.recorded_progress import RecordedProgress


def test_the_server_looks_for_its_libraries_beside_itself_and_not_in_the_toolchain(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(LlamaCpp, "source", lambda *_: tmp_path)
    monkeypatch.setattr(portable, "toolchain", lambda *_: tmp_path / "toolchain")
    monkeypatch.setattr(portable, "run_step", lambda title, command, *_: commands.append(command))
    monkeypatch.setattr(portable, "_gather", lambda *_: None)
    here = replace(probe(), machine="x86_64")
    portable.compile_into(tmp_path, Build("cpu"), LlamaCpp(tmp_path, here), here, tmp_path, RecordedProgress())
    options = dict(word.split("=", 1) for word in map(str, commands[0]) if word.startswith("-D"))
    assert options["-DCMAKE_INSTALL_RPATH"] == "$ORIGIN"
