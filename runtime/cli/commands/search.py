"""inhouse search and inhouse map"""

import json

from inhouse.agent.code.code_search import place_of
from inhouse.agent.code.repo_map import repo_map
from inhouse.agent.retrieval.passage import Hit
from inhouse.agent.text.listing import unread_note
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge.catching_up import catch_up
from inhouse.runtime.knowledge.indexing import code_here


def search(query: str, limit: int, quick: bool, as_json: bool) -> None:
    if not query.strip():
        raise UsageProblem("The query is empty.", 'Say what to find, as in: inhouse search "where is the log opened"')
    terminal = Terminal()
    code = code_here(terminal)
    catch_up(code.index, terminal, embed=not quick)
    files = code.search(query)[:limit]
    for found in files:
        hit = found.hits[0]
        show_hit(terminal, hit, found.score, code.preview(hit, query), as_json)
    if not files:
        terminal.note("Nothing here is like that.")
    for line in unread_note(code.sources.refusals()).splitlines():
        terminal.note(line)


def show_hit(terminal: Terminal, hit: Hit, score: float, lines: list[tuple[int, str]], as_json: bool) -> None:
    if as_json:
        place = {"path": hit.name, "first": hit.first, "last": hit.last, "symbol": hit.title}
        print(json.dumps({"format": 1, **place, "score": round(score, 3), "lines": lines}))
        return
    terminal.result(place_of(hit), "bold")
    for number, text in lines:
        terminal.result(f"{number:>7}  {text}")


def show_map(task: str, tokens: int | None) -> None:
    terminal = Terminal()
    code = code_here(terminal, by_meaning=False)
    catch_up(code.index, terminal, embed=False)
    terminal.result(repo_map(code, task, tokens or load(locate().settings).map_tokens))
