"""How often the right passage of a manual is among the first five, and how the costs grow with the shelf.

Give the folder in which Debian's git-doc, python3.11-doc and debian-reference-en are installed or unpacked, such as /.
"""

import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from inhouse.agent.manuals.corpus import Manual
from inhouse.agent.manuals.shelf import Shelf
from scripts.measure.measuring import labelled, real_embedder, report

share = Path(sys.argv[1]).resolve() / "usr/share"
MANUALS = [
    Manual("git", share / "doc/git-doc"),
    Manual("python-tutorial", share / "doc/python3.11/html/tutorial"),
    Manual("python-faq", share / "doc/python3.11/html/faq"),
    Manual("debian-reference", share / "debian-reference/debian-reference.en.pdf"),
]
QUESTIONS = labelled("manuals.tsv")
embedder = real_embedder()


def indexed(folder: Path, manuals: list[Manual]) -> Shelf:
    """Index some manuals, and print the CPU time that this and a search take."""
    shelf = Shelf(folder, manuals, embedder)
    started = time.process_time()
    shelf.index.refresh()
    passages = shelf.index.backlog()
    shelf.index.embed()
    indexing = time.process_time() - started
    searches = []
    for question, _ in QUESTIONS:
        started = time.process_time()
        shelf.report(question, lambda path: True)
        searches.append(time.process_time() - started)
    costs = f"indexing {indexing:.1f} s, a search {statistics.median(searches) * 1000:.0f} ms"
    print(f"{len(shelf.corpus.stamps())} files, {passages:,} passages: {costs}", flush=True)
    return shelf


def is_answered(shelf: Shelf, question: str, answer: str) -> bool:
    for found in shelf.search(question, 5):
        lines, _ = shelf.corpus.text_of(found.hit.name)
        if re.search(answer, " ".join(" ".join(lines[found.hit.first - 1 : found.hit.last]).split())):
            return True
    print(f"Missed: {question}")
    return False


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        whole = indexed(Path(scratch, "whole"), MANUALS)
        report("inhouse docs search", [is_answered(whole, *pair) for pair in QUESTIONS])
        (pages := Path(scratch, "pages").resolve()).mkdir()
        for page in sorted(whole.corpus.stamps())[5::10]:
            shutil.copy(page, pages)
        indexed(Path(scratch, "tenth"), [Manual("tenth", pages)])
