"""Search by meaning in an installed library.

Embedding a whole library takes minutes. So its words are indexed, and only the best passages by words are embedded.
"""

import re

from inhouse.agent.code.check_files import is_test, is_vendored
from inhouse.agent.code.code_search import REPORTED_FILES, STILL_BUILDING, WORDS, CodeSearch, place_of
from inhouse.agent.retrieval.passage import Hit
from inhouse.agent.retrieval.terms import PART
from inhouse.agent.text.listing import unread_note

INDEXING_SECONDS = 20
GIST_CHARACTERS = 300
DOC = re.compile(r'(?s)^.*?:\s*\n\s*r?"""(.*?)(?:"""|$)|^\s*((?://|/\*).*)')
"""This matches a definition's docstring, or the comment that it starts with."""
PRIVATE = re.compile(r"(?:^|\.)_(?!_)")
API = 0.15
"""Being a public definition with a doc adds this to the cosine."""


def library_report(code: CodeSearch, query: str, folder: str) -> str:
    """Return a library's best passages as text for the model, which knows the library's folder as `folder`."""
    unread = code.index.refresh(INDEXING_SECONDS).left
    hits = code.index.search(query, by_meaning=False)
    files = {name: code.sources.lines(name) for name in {hit.name for hit in hits}}
    wanted = code.embedder.embed(query) if code.embedder else ()

    def score(hit: Hit) -> float:
        text = "\n".join(files[hit.name][hit.first - 1 : hit.last])
        doc = DOC.match(text)
        start = " ".join(((doc[1] or doc[2] or "") if doc else text).split())[:GIST_CHARACTERS]
        gist = f"{' '.join(PART.findall(hit.title))}: {start}"
        vector = code.embedder.embed(gist) if code.embedder and wanted else ()
        cosine = sum(one * other for one, other in zip(wanted, vector, strict=False))
        is_api = doc and hit.title and not (PRIVATE.search(hit.title) or is_test(hit.name) or is_vendored(hit.name))
        return cosine + WORDS * hit.evidence.coverage + (API if is_api else 0)

    lines = []
    for hit in sorted(hits, key=score, reverse=True)[:REPORTED_FILES]:
        lines += [f"{folder}/{place_of(hit)}", *(f"  {number}: {text}" for number, text in code.preview(hit, query))]
    if not lines:
        lines.append("Nothing is like that.")
    if unread:
        lines.append(STILL_BUILDING)
    return "\n".join([*lines, unread_note(code.sources.refusals())]).rstrip()
