"""The texts of files as they were at a checkpoint."""

import stat
from collections.abc import Iterable, Mapping
from dataclasses import replace

from inhouse.agent.diagnostics.diagnostic import Diagnostic
from inhouse.agent.events import Version
from inhouse.agent.workspace.checkpoints.store import Store

LARGEST_BYTES = 4 * 2**20


def texts_of(versions: Mapping[str, Version | None], store: Store) -> dict[str, str]:
    """Return the text of each version that is a regular file, has a copy, and is neither large nor binary."""
    blobs = {name: each.blob for name, each in versions.items() if each and each.blob and stat.S_ISREG(each.mode)}
    small = list(store.at_most(blobs.values(), LARGEST_BYTES))
    contents = dict(zip(small, store.contents(small), strict=True)) if small else {}
    return {
        name: contents[blob].decode(errors="replace")
        for name, blob in blobs.items()
        if blob in contents and b"\0" not in contents[blob]
    }


def with_sources(diagnostics: Iterable[Diagnostic], texts: Mapping[str, str]) -> list[Diagnostic]:
    """Give each diagnostic the text of its line."""
    lines = {name: dict(enumerate(text.split("\n"), 1)) for name, text in texts.items()}
    return [replace(each, source=lines.get(each.path, {}).get(each.line, "").strip()) for each in diagnostics]
