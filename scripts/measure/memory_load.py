"""Memory under load: eight writers at once, kills in mid-write, and a search over 1,000 and over 10,000 memories.

With INHOUSE_DAEMON=false, each process has an embedder of its own and opens Chroma afresh.
"""

import itertools
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from pathlib import Path

from inhouse.agent.memory.memory import Memory
from inhouse.agent.retrieval.passage import Embedder
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.knowledge import memories
from scripts.measure.made_up_memories import made_up
from scripts.measure.measuring import home_with_models, labelled, real_embedder

WRITERS = 8
EACH = 100
KILLS = 30
SIZES = (1000, 10_000)
SEARCHES = 15
spawn = multiprocessing.get_context("spawn")


def paths(home: Path) -> Paths:
    return Paths(home, home, home / "cache")


def opened(home: Path, embedder: Embedder | None = None) -> AbstractContextManager[Memory]:
    return memories.opened(paths(home), Settings(), home / "project", embedder or real_embedder(paths(home)))


def write(home: Path, writer: int, count: int, search_every: int, done: Connection) -> None:
    """Add memories, and search now and then, since it is a search that writes to Chroma."""
    with opened(home) as memory:
        for number in range(count):
            text = f"Writer {writer} met error W{writer}X{number}."
            memory.add(memory.draft(text, "fact", "user"))
            if number % search_every == 0:
                memory.search(text, 1)
            done.send(text)


def lost(home: Path, texts: list[str]) -> str:
    with opened(home) as memory:
        listed = {held.note.text for held in memory.notes()}
        files = memory.scopes["project"].files
        found = {
            text for text in texts if text in [match.note.text for match in files.search(text, 1, by_meaning=False)]
        }
        memory.search("error", 1)
        vectors = files.index.search("Writer met error")
    assert all(hit.evidence.similarity for hit in vectors)
    return f"{len(texts)} added, {len(set(texts) - listed)} not in the files, {len(set(texts) - found)} not found"


def at_once(home: Path) -> None:
    home_with_models(home)
    pipes = [spawn.Pipe(duplex=False) for _ in range(WRITERS)]
    writers = [spawn.Process(target=write, args=(home, n, EACH, 10, end)) for n, (_, end) in enumerate(pipes)]
    for writer, (_, end) in zip(writers, pipes, strict=True):
        writer.start()
        end.close()
    texts = [pipe.recv() for pipe, _ in pipes for _ in range(EACH)]
    print("Eight writers:", lost(home, texts), flush=True)


def killed(home: Path) -> None:
    home_with_models(home)
    texts = []
    pause = random.Random(0)
    for number in range(KILLS):
        pipe, end = spawn.Pipe(duplex=False)
        writer = spawn.Process(target=write, args=(home, number, 10**6, 1 if number % 2 else 10**6, end))
        writer.start()
        end.close()
        texts.append(pipe.recv())
        time.sleep(pause.uniform(0, 0.3))
        writer.kill()
        writer.join()
        try:
            while True:
                texts.append(pipe.recv())
        except EOFError:
            pass
    print(f"{KILLS} kills:", lost(home, texts), flush=True)


def scale(scratch: Path) -> None:
    """Time a search at each size. The sizes take turns, so that other work on the machine slows both alike."""
    environments = {size: home_with_models(scratch / str(size)) for size in SIZES}
    embedders = {size: real_embedder(paths(scratch / str(size))) for size in SIZES}
    seconds = {}
    for size in SIZES:
        (scratch / str(size) / "project").mkdir()
        with opened(scratch / str(size), embedders[size]) as memory:
            for text, _ in itertools.islice(made_up(), size):
                memory.scopes["project"].files.store.put(memory.draft(text, "fact", "user"))
            memory.search("a first search builds the index", 5)
    for (_, query), size in itertools.product(labelled("memories.tsv")[:SEARCHES], SIZES):
        command = [Path(sys.executable).with_name("inhouse"), "memory", "search", query]
        started = time.perf_counter()
        subprocess.run(
            command, cwd=scratch / str(size) / "project", env=environments[size], capture_output=True, check=True
        )
        between = time.perf_counter()
        with opened(scratch / str(size), embedders[size]) as memory:
            memory.search(query, 5)
        seconds.setdefault(("The command", size), []).append(between - started)
        seconds.setdefault(("In a running process", size), []).append(time.perf_counter() - between)
    for way in ("The command", "In a running process"):
        few, many = (statistics.median(seconds[way, size]) for size in SIZES)
        print(f"{way}: {few:.3f} s over {SIZES[0]:,}, {many:.3f} s over {SIZES[1]:,}, ratio {many / few:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (at_once, killed, scale)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder).resolve())
