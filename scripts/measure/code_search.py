"""How often the right file of huggingface_hub is among the first five, beside ripgrep, and what an edit costs."""

import math
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub

from inhouse.agent.code.code_search import CodeSearch
from inhouse.agent.code.repo_map import repo_map
from inhouse.agent.code.sources import Sources
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.workspace.files import Workspace
from inhouse.runtime.config.settings import Settings
from scripts.measure.measuring import labelled, real_embedder, report


def ripgrep(root: Path, *arguments: str) -> list[str]:
    found = subprocess.run(["rg", "--no-config", *arguments, "."], cwd=root, capture_output=True, text=True)
    return [line.removeprefix("./") for line in found.stdout.splitlines()]


def by_lines(root: Path, question: str) -> list[str]:
    """Rank files by one search for any of the question's stems. Those with most matching lines come first."""
    counts = [line.rsplit(":", 1) for line in ripgrep(root, "-ic", "|".join(terms(question)))]
    return [name for name, count in sorted(counts, key=lambda pair: (-int(pair[1]), pair[0]))]


def by_rare_words(root: Path, question: str) -> list[str]:
    """Rank files by one search for each stem. Those that have the most and the rarest stems come first."""
    scores = Counter()
    files = len(ripgrep(root, "--files"))
    for names in (ripgrep(root, "-il", stem) for stem in set(terms(question))):
        scores.update({name: math.log(files / len(names)) for name in names})
    return sorted(scores, key=lambda name: (-scores[name], name))


def timed(title: str, work: Callable[[], object]) -> None:
    started = time.monotonic()
    used = time.process_time()
    work()
    print(f"{title}: {time.monotonic() - started:.2f} s, {time.process_time() - used:.2f} s of CPU", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch).resolve() / "package"
    shutil.copytree(Path(huggingface_hub.__file__).parent, root, ignore=shutil.ignore_patterns("__pycache__"))
    names = ripgrep(root, "--files")
    embedder = real_embedder()
    lines = sum((root / name).read_bytes().count(b"\n") for name in names)
    print(f"huggingface_hub {huggingface_hub.__version__}: {len(names)} files, {lines:,} lines")
    counted = Mock(wraps=embedder.embed)
    code = CodeSearch(root.with_name("index"), Sources(Workspace(root), names), replace(embedder, embed=counted))
    timed("Words indexed", code.index.refresh)
    timed(f"{code.index.backlog():,} passages embedded", code.index.embed)
    ways = {
        "inhouse search": lambda question: [found.path for found in code.search(question)],
        "The map's first lines, by words alone": lambda question: [
            line.split(":")[0] for line in repo_map(code, question, Settings().map_tokens).splitlines()
        ],
        "ripgrep, by matching lines": lambda question: by_lines(root, question),
        "ripgrep, by rare words": lambda question: by_rare_words(root, question),
    }
    for title, rank in ways.items():
        report(title, [not set(right.split()).isdisjoint(rank(q)[:5]) for q, right in labelled("code.tsv")])
    file = root / "file_download.py"
    file.write_text(file.read_text().replace("def hf_hub_url(\n", "def hf_hub_url(\n    mirror=None,\n", 1))
    counted.reset_mock()
    timed("After adding a line to one function", lambda: (code.index.refresh(), code.index.embed()))
    print(f"Passages embedded: {counted.call_count} of that file's {len(code.sources.read(file.name).passages)}")
