"""Kills sessions at random moments, resumes them and undoes them. See docs/measurements.md.

Usage, from the repository's top: python -m scripts.measure.kills [KILLS]
"""

import contextlib
import itertools
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.killing import kill_and_resume
from tests.scripted import Inhouse


def main(kills: int = 100) -> None:
    moments = Counter()
    for seed in itertools.count():
        left = kills - moments.total()
        if not left:
            break
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Inhouse(Path(folder))) as inhouse:
            chance = random.Random(seed)
            moments.update(kill_and_resume(inhouse, chance, min(left, chance.randint(1, 4))))
        print(f"Seed {seed}: {moments.total()} kills so far", file=sys.stderr)
    print(f"{kills} kills in {seed} sessions, all resumed and undone. The last event at each kill: {dict(moments)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
