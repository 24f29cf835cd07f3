"""How many chat templates get a dialect of their own, each proved by a round trip.

python -m scripts.measure.dialects FOLDER

FOLDER holds .jinja files, as models/templates in llama.cpp's source does. What a template renders for varied calls has
to be accepted by its dialect's grammar, in the judgement of llguidance, and parsed back into the same calls.
"""

import argparse
import collections
import time
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.serving.dialects import HAND_WRITTEN, dialect_of, smollm2
from inhouse.serving.templates.template import ChatTemplate
from tests.serving.round_trip import round_trip_faults


def judge(file: Path) -> tuple[str, str, float]:
    """Return what kind of dialect a template gets, a detail, and the seconds that it took to find."""
    try:
        template = ChatTemplate(ModelFile(file, 0, 0, file.read_text(encoding="utf-8"), (), "<s>", "</s>", False))
        template.whole([{"role": "user", "content": "?"}], [])
    except Problem:
        return "unusable", "", 0
    start = time.process_time()
    dialect = dialect_of(template)
    seconds = time.process_time() - start
    if dialect is smollm2:
        return "fallback", "", seconds
    if faults := round_trip_faults(template, dialect):
        return "failed", faults[0], seconds
    return "hand-written" if dialect in HAND_WRITTEN else "derived", dialect.MARKS.opener, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    files = sorted(parser.parse_args().folder.glob("*.jinja"))
    if not files:
        parser.error("the folder has no .jinja files")
    counts: collections.Counter[str] = collections.Counter()
    longest = 0.0
    for file in files:
        kind, detail, seconds = judge(file)
        counts[kind] += 1
        longest = max(longest, seconds)
        print(f"{file.stem:50} {kind:13} {detail}")
    print(f"{len(files)} templates: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    print(f"Finding a dialect took at most {longest * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
