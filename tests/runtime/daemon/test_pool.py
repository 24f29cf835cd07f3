"""Sharing, swapping and restarting, with engines that are objects in this process."""

import asyncio
import contextlib
import functools
import os
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.runtime.daemon import pool as pools
from inhouse.runtime.daemon.pool import Pool
from inhouse.runtime.daemon.pooled_engine import PooledEngine
from inhouse.runtime.daemon.request import EngineRequest, in_the_way
from inhouse.serving.chat import Usage
from inhouse.serving.engines import launch
from inhouse.serving.engines.protocol import Chunk, End
from tests.models.recorded_progress import RecordedProgress


def order(name, size=6, *, cards=None, **changes):
    """For a card of 10."""
    environment = dict(os.environ) | ({"CUDA_VISIBLE_DEVICES": cards} if cards else {})
    start = launch.Launch(name, (name,), {}, 1)
    usual = EngineRequest(
        name, (name,), start, environment, 4096, False, 1, 10, 0, {"card": size}, {"card": 10}, 1, True
    )
    return replace(usual, **changes)


@dataclass
class Fake:
    name: str
    context = 2**20
    is_dead: bool = False
    go_on: asyncio.Event = field(default_factory=asyncio.Event)

    async def tokenize(self, pieces):
        if self.is_dead or pieces == ["refuse"]:
            raise Problem("No answer.", "")
        return [len(pieces)]

    async def generate(self, *request):
        yield Chunk(self.name, (1,))
        await self.go_on.wait()
        await self.tokenize([])
        yield End(Usage(generated=20, decode_seconds=10), cut_off=False)


class Bench:
    def __init__(self):
        self.pool, self.progress, self.log, self.engines, self.too_big = Pool(), RecordedProgress(), [], {}, ()

    @contextlib.asynccontextmanager
    async def started(self, start):
        self.log.append(f"+{start.title}")
        await asyncio.sleep(3600 if start.title == "hanging" else 0)
        if start.title in self.too_big:
            raise launch.OutOfMemory("No memory.", "")
        self.engines[start.title] = Fake(start.title)
        yield self.engines[start.title]
        self.log.append(f"-{start.title}")

    def engine(self, name, *size, **changes):
        def lower(steps):
            return order(name, *size, **changes, steps_down=steps, launch=launch.Launch(f"{name}{steps}", (), {}, 1))

        return PooledEngine(self.pool, order(name, *size, **changes), lower, self.progress)

    async def run(self, *arguments, **changes):
        async with self.engine(*arguments, **changes).held():
            pass


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(launch, "started", (made := Bench()).started)
    monkeypatch.setattr(pools, "SETTLING_SECONDS", 0)
    return made


def awaited(test):
    return functools.wraps(test)(lambda **given: asyncio.run(asyncio.wait_for(test(**given), 60)))


async def settled():
    for _ in range(100):
        await asyncio.sleep(0)


@awaited
async def test_commands_that_start_at_once_share_one_engine_though_their_plans_differ(bench):
    await asyncio.gather(bench.run("a"), bench.run("a", context=8192), bench.run("a", context=2048))
    assert bench.log == ["+a"]


@pytest.mark.parametrize(
    ("asked", "is_kept"),
    [
        ({"context": 2048, "context_is_chosen": True}, True),
        ({"context": 8192, "context_is_chosen": True}, False),
        ({"slots": 8}, False),
        ({"speed": 100}, False),
        ({"identity": ("a", "rewritten")}, False),
    ],
)
@awaited
async def test_a_warm_engine_that_falls_short_is_loaded_anew(bench, asked, is_kept):
    await bench.run("a")
    async with (engine := bench.engine("a", **asked)).held():
        assert engine.context == asked.get("context", 4096)
    assert bench.log == (["+a"] if is_kept else ["+a", "-a", "+a"])


@awaited
async def test_a_server_shares_a_run_s_engine_and_gets_its_slots_afterwards(bench):
    server = bench.engine("a", slots=8, is_firm=False)
    async with contextlib.AsyncExitStack() as serving:
        async with bench.engine("a").held():
            await serving.enter_async_context(server.held())
            assert bench.log == ["+a"]
        await server.tokenize([])
        await bench.run("a")
    assert bench.log == ["+a", "-a", "+a"]


@awaited
async def test_models_stay_side_by_side_while_they_fit_and_the_least_lately_used_goes(bench):
    for name in "abac":
        await bench.run(name, 4)
    assert bench.log == ["+a", "+b", "-b", "+c"]


@awaited
async def test_a_run_keeps_its_model_so_another_run_waits_and_a_server_is_refused(bench):
    async with bench.engine("a", pid=77).held():
        waiting = asyncio.create_task(bench.run("b"))
        await settled()
        with pytest.raises(Problem, match=r"c does not fit beside a, which is in use \(pid 77\)"):
            await bench.run("c", is_firm=False)
        await bench.run("small", 1)
        assert bench.log == ["+a", "+small"]
        assert "Waiting for that to end" in bench.progress.notes[0]
    await waiting
    assert bench.log[2:] == ["-a", "+b"]


@awaited
async def test_a_swap_lets_the_request_in_progress_end_and_is_not_overtaken(bench):
    async with (server := bench.engine("a", is_firm=False)).held():
        await anext(reply := server.generate([1], Sampling(), 5))
        swap = asyncio.create_task(bench.engine("b", is_firm=False).tokenize([]))
        await settled()
        later = asyncio.create_task(server.tokenize([]))
        await settled()
        assert (bench.log, later.done()) == (["+a"], False)
        bench.engines["a"].go_on.set()
        assert [type(item) async for item in reply] == [End]
        await asyncio.gather(swap, later)
    assert bench.log == ["+a", "-a", "+b", "-b", "+a"]


@awaited
async def test_a_dead_engine_is_replaced_but_not_one_that_refuses_and_no_reply_is_given_twice(bench):
    async with (engine := bench.engine("a")).held():
        with pytest.raises(Problem):
            await engine.tokenize(["refuse"])
        bench.engines["a"].is_dead = True
        assert await asyncio.gather(engine.tokenize([]), engine.tokenize([""])) == [[0], [1]]
        assert bench.log == ["+a", "-a", "+a"]
        await anext(reply := engine.generate([1], Sampling(), 5))
        bench.engines["a"].is_dead = True
        bench.engines["a"].go_on.set()
        with pytest.raises(Problem):
            await anext(reply)


@awaited
async def test_out_of_memory_clears_idle_engines_and_then_steps_down_and_that_engine_is_kept(bench):
    await bench.run("idle", 1)
    bench.too_big = ("a", "a1")
    await bench.run("a")
    await bench.run("a", speed=100)
    assert bench.log == ["+idle", "+a", "-idle", "+a", "+a1", "+a2"]


@awaited
async def test_a_step_down_ends_with_its_engine(bench):
    server = bench.engine("a", is_firm=False)
    bench.too_big = ("a",)
    for _ in range(2):
        await server.tokenize([])
    await bench.pool.stop("a")
    bench.too_big = ()
    await server.tokenize([])
    assert bench.log == ["+a", "+a1", "-a1", "+a"]


@awaited
async def test_stopping_a_model_that_is_loading_cancels_that_and_lets_the_next_load(bench):
    hanging, waiting = (asyncio.create_task(bench.run(name)) for name in ("hanging", "b"))
    await settled()
    await asyncio.gather(bench.pool.stop("hanging"), bench.pool.stop("hanging"))
    assert "hanging" not in [each["model"] for each in bench.pool.status()["engines"]]
    with pytest.raises(Problem, match="was cancelled"):
        await hanging
    await waiting


@awaited
async def test_idle_engines_are_unloaded_and_a_stop_waits_for_a_run_but_not_for_a_server(bench):
    await bench.run("idle", 1)
    async with bench.engine("served", 1, is_firm=False).held():
        async with bench.engine("run", 1).held():
            await bench.pool.sweep(1000)
            assert [each["state"] for each in bench.pool.status()["engines"]] == ["idle", "served", "in use"]
            await bench.pool.sweep(0)
            assert bench.log[3:] == ["-idle"]
            await bench.pool.stop(None)
            assert bench.log[4:] == ["-served"]
        await bench.pool.sweep(1000)
    assert bench.log[5:] == ["-run"]


def test_cards_that_are_kept_apart_do_not_compete():
    loaded = [order("a", cards="0"), order("b", cards="1,2")]
    assert (in_the_way(order("c", cards="2"), loaded), in_the_way(order("c"), loaded)) == ([1], [0, 1])


@given(st.lists(st.integers(1, 10), max_size=5), st.integers(1, 12))
def test_what_stays_fits_and_nothing_goes_that_could_have_stayed(sizes, size):
    going = in_the_way(order("new", size), [order("old", each) for each in sizes])
    staying = sum(each for at, each in enumerate(sizes) if at not in going)
    assert not staying or staying + size <= 10
    assert all(staying + sizes[at] + size > 10 for at in going)


@awaited
async def test_a_slow_build_is_reported_to_the_command_that_is_using_it(bench, tmp_path):
    start = launch.Launch("a", (), {}, 1, speed=30, speed_record=str(tmp_path / "speed.json"))
    async with (engine := bench.engine("a", launch=start)).held():
        bench.engines["a"].go_on.set()
        for _ in range(3):
            assert [type(item) async for item in engine.generate([1], Sampling(), 20)] == [Chunk, End]
    assert sum("a has at best written 2.0" in note for note in bench.progress.notes) == 1
