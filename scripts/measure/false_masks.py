"""How many lines of source trees get a mask, and how fast. A published tree has no real secret, so each is false.

python -m scripts.measure.false_masks [--show] FOLDER...
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

from inhouse.agent.secrets.masks import Masks

SUFFIXES = {".py", ".js", ".ts", ".go", ".php", ".rb", ".sh", ".md", ".json", ".toml", ".yaml", ".yml", ".xml", ".ini"}
TESTS = {"test", "tests", "testdata", "caddytest", "fixtures"}
LARGEST_BYTES = 2**20


def sources(folder: Path) -> Iterator[Path]:
    """Yield the source files of a tree, without the packages that are installed in it."""
    for file in sorted(folder.rglob("*")):
        is_installed = not {"site-packages", "node_modules"}.isdisjoint(file.relative_to(folder).parts)
        if file.suffix in SUFFIXES and not is_installed and file.is_file() and file.stat().st_size <= LARGEST_BYTES:
            yield file


def measure(folder: Path, *, show: bool) -> None:
    """Print one row about a tree. Tests are counted apart, since they hold made-up secrets."""
    lines = characters = in_code = in_tests = 0
    seconds = 0.0
    for file in sources(folder):
        text = file.read_text(errors="replace")
        started = time.process_time()
        masked = Masks().masked(text)
        seconds += time.process_time() - started
        lines += text.count("\n")
        characters += len(text)
        changed = [old for old, new in zip(text.split("\n"), masked.split("\n"), strict=True) if old != new]
        if TESTS.intersection(file.relative_to(folder).parts) or file.stem.endswith(("_test", "-spec", ".test")):
            in_tests += len(changed)
        else:
            in_code += len(changed)
        if show:
            for line in changed:
                print(f"  {file.relative_to(folder)}: {line.strip()[:140]}")
    speed = characters / 1e6 / seconds
    print(f"{folder.name}: {lines:,} lines, {in_code} masked outside tests, {in_tests} in tests, {speed:.1f} MB/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print each line that gets a mask")
    arguments = parser.parse_args()
    for each in arguments.folders:
        measure(each, show=arguments.show)
