"""Recall at 5 over 1,000 memories, beside Chroma alone, and how often an unrelated task recalls nothing."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inhouse.agent.memory import recall
from inhouse.agent.memory.run_memory import CANDIDATES
from inhouse.agent.retrieval import chroma
from inhouse.models.profile import CAPABLE
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.knowledge import memories
from scripts.measure.made_up_memories import made_up
from scripts.measure.measuring import labelled, real_embedder, report

MEMORIES = 1000
BY_IDENTIFIER = 40

written = labelled("memories.tsv")
pairs = [*written, *itertools.islice(made_up(), MEMORIES - len(written))]
asked = pairs[: len(written) + BY_IDENTIFIER]
settings = Settings()
embedder = real_embedder()

with tempfile.TemporaryDirectory() as scratch:
    home = Path(scratch)
    with memories.opened(Paths(home, home, home / "cache"), settings, home / "project", embedder) as memory:
        for text, _ in pairs:
            memory.scopes["project"].files.store.put(memory.draft(text, "fact", "user"))

        def volunteered(query: str) -> Sequence[Any]:
            return recall.choose(memory.search(query, CANDIDATES), CAPABLE.recall_tokens, settings.recall_floor).shown

        def among(text: str, found: Sequence[Any]) -> bool:
            return text in [held.note.text for held in found]

        results = {
            "Search": [among(text, memory.search(query, 5)) for text, query in asked],
            "Told to a run, above the floor": [among(text, volunteered(query)) for text, query in asked],
        }
        quiet = [not volunteered(query) for (query,) in labelled("unrelated.txt")]
    with chroma.open_collection(home / "alone") as alone:
        alone.add([text for text, _ in pairs], [embedder.embed(text) for text, _ in pairs])
        results["Chroma alone"] = [text in alone.query([embedder.embed(q)], n_results=5)["ids"][0] for text, q in asked]

for title, found in results.items():
    report(title, found)
    report("  in other words", found[: len(written)])
    report("  by identifier", found[len(written) :])
report("Unrelated queries that recall nothing", quiet)
