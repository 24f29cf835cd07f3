"""inhouse doctor --test, and the reports that real hosts have given."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest

from inhouse.hardware.gpu import Holder
from inhouse.models.catalog import lookup
from inhouse.runtime.bench.selftest import engine_checks
from inhouse.runtime.bench.selftest.engine_checks import EngineChecks
from inhouse.runtime.bench.selftest.report import HostReport, anonymous
from inhouse.serving.chat import Usage
from inhouse.serving.engines.protocol import Chunk, End
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.layout import Layout
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.whole_layout import WholeLayout
from tests.hardware.hosts import GIB, host
from tests.serving.conftest import llama_server, small_model, supplies

__all__ = ["llama_server", "small_model", "supplies"]

REPORTS = sorted(Path(__file__).parents[2].glob("hardware/reports/*.json"))
TIMED = ("decoding", "cancel")
"""The checks that a busy machine can fail."""


def outcomes(run):
    return {name: check["outcome"] for name, check in json.loads(run.out)["checks"].items()}


def test_a_real_engine_passes_and_the_report_says_nothing_of_the_user(inhouse, llama_server, small_model, tmp_path):
    (private := tmp_path / "secret-project.gguf").symlink_to(small_model.path)
    run = inhouse("doctor", "--test", "--json", "--model", str(private), llama_server=llama_server, threads=1)
    found = outcomes(run)
    assert " ".join(found) == "probe sandbox load grammar answer reading cache cancel speculation decoding memory"
    assert {outcome for name, outcome in found.items() if name not in TIMED} == {"passed"}, run.err
    assert run.status == (3 if "failed" in found.values() else 0)
    assert (inhouse.paths.cache / "host-report.json").read_text() == run.out
    assert [word for word in ("secret", str(tmp_path), str(llama_server)) if word in run.out] == []


def test_an_engine_that_does_not_load_fails_the_test_and_its_log_stays_out_of_the_report(inhouse):
    run = inhouse("doctor", "--test", "--json", loading="die")
    assert (run.status, outcomes(run)) == (3, {"probe": "passed", "sandbox": "passed", "load": "failed"})
    assert ("out of memory" in run.err, "out of memory" in run.out, len(inhouse.loads)) == (True, False, 1)


def test_no_sandbox_fails_its_check(inhouse):
    (inhouse.home / "permissions.toml").write_text('[sandbox]\ntier = "none"\n')
    assert outcomes(inhouse("doctor", "--test", "--json", loading="die"))["sandbox"] == "failed"


def test_nothing_is_downloaded_for_it(inhouse):
    run = inhouse("doctor", "--test", "--model", "qwen3.5-4b")
    assert (run.status, "inhouse pull qwen3.5-4b" in run.err) == (3, True)
    assert inhouse("doctor", "--model", "qwen3.5-4b").status == 2


def test_a_host_is_reported_without_paths_or_processes():
    machine = host(32, [24])
    gpus = (replace(machine.gpus[0], holders=(Holder(4121, GIB),)),)
    known = replace(machine, gpus=gpus, nvcc="/home/ann/cuda/bin/nvcc", notes=("/home/ann is odd.",))
    assert anonymous(known) == replace(machine, nvcc="nvcc")


class Forgetful:
    """An engine that keeps no cache, and is busy for good once a long reply has begun."""

    context = 4096
    is_busy = False

    async def tokenize(self, pieces):
        return [1, 2, 3]

    async def generate(self, ids, sampling, max_tokens, constraint=None):
        if self.is_busy:
            await asyncio.Future()
        self.is_busy = max_tokens > 1
        yield Chunk("a", (1,))
        yield End(Usage(0, len(ids), 1), cut_off=True)


def test_an_engine_fails_that_forgets_goes_on_after_a_cancel_or_takes_more_of_the_card(monkeypatch):
    monkeypatch.setattr(engine_checks, "CANCEL_SECONDS", 0)
    machine = host(64, [40])
    launch = replace(plan(machine, lookup("qwen3.8-27b").geometry), speed=1000)

    def outcome(name, excess_gib=0):
        after = host(64, [40 - launch.cards[0].budget.used / GIB - excess_gib])
        return asyncio.run(EngineChecks(Forgetful(), None, launch, machine, lambda: after).by_name()[name]()).outcome

    assert [outcome("cache"), outcome("cancel"), outcome("memory", 2)] == ["failed"] * 3
    assert outcome("memory", 0.5) == "passed"


@pytest.mark.parametrize("file", REPORTS, ids=lambda file: file.stem)
def test_todays_planner_counts_no_less_memory_than_a_real_host_reported(file):
    report = HostReport.from_json(file.read_text())
    gpus = [gpu for device in reversed(report.devices) for gpu in report.host.gpus if gpu.device == device]
    if report.engine == LLAMA_SERVER:
        launch = Layout(report.host, report.geometry, report.load).on(gpus, report.experts_in_ram)
    else:
        launch = WholeLayout(report.host, report.geometry, report.engine).on(gpus, report.load)
    measured = report.checks["memory"].figures
    if "cards" in measured:
        assert measured["cards"] <= sum(card.budget.used for card in launch.cards)
    else:
        assert measured["ram"] <= launch.ram.used
