"""The manual's links."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

TOP = Path(__file__).parents[1]
README, DOCS = TOP / "README.md", sorted(TOP.glob("docs/*.md"))


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """Those within the repository, pictures included."""
    inline = (child for token in parsed(page) for child in token.children or ())
    targets = filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline))
    return [target for target in targets if not re.match(r"\w+:", target)]


def anchors(page):
    """As GitHub makes them of headings."""
    tokens = parsed(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []
