"""Bringing an index up to date while a person watches."""

from inhouse.agent.retrieval.index import Index
from inhouse.runtime.display.terminal import Terminal

QUIET_SECONDS = 0.5
"""Work that is done by then needs no progress bar."""


def catch_up(index: Index, terminal: Terminal, *, embed: bool = True) -> None:
    left = index.refresh(QUIET_SECONDS).left
    if left:
        with terminal.step(f"Reading {left:,} files") as advance:
            index.refresh(advance=advance)
    index.embed(QUIET_SECONDS)
    backlog = index.backlog()
    if backlog and embed:
        with terminal.step(f"Embedding {backlog:,} passages (Ctrl-C keeps what is done)") as advance:
            index.embed(advance=advance)
    elif backlog:
        terminal.note(f"{backlog:,} passages are not embedded yet, and are found only by their words.", "dim")
