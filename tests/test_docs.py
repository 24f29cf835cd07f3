"""The manual's links, the files that it names, and its generated tables."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from scripts import reference

TOP = Path(__file__).parents[1]
README, DOCS = TOP / "README.md", sorted(TOP.glob("docs/*.md"))
PAGES = [README, TOP / "CHANGELOG.md", *DOCS, *sorted(TOP.glob("examples/*/README.md"))]
SOURCE_FOLDERS = ("runtime", "agent", "serving", "models", "hardware", "scripts", "examples")


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """Return a page's links within the repository, pictures included."""
    inline = (child for token in parsed(page) for child in token.children or ())
    targets = filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline))
    return [target for target in targets if not re.match(r"\w+:", target)]


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    tokens = parsed(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_every_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    linked = {TOP / link.partition("#")[0] for link in links(README)}
    assert set(DOCS) <= linked


def test_every_page_that_the_source_names_exists():
    files = [*TOP.iterdir(), *(file for folder in SOURCE_FOLDERS for file in (TOP / folder).rglob("*"))]
    mentions = [
        (str(file.relative_to(TOP)), mention)
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for mention in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8", errors="replace"))
    ]
    assert mentions
    assert [(file, mention) for file, mention in mentions if not resolves(README, mention)] == []


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_every_source_file_that_a_page_names_exists(page):
    text = page.read_text(encoding="utf-8")
    folders = "|".join([*SOURCE_FOLDERS, "tests"])
    paths = re.findall(rf"`((?:{folders})/[\w./-]+)`", text)
    scripts = [module.replace(".", "/") for module in re.findall(r"\bscripts(?:\.[a-z_]+)+", text)]
    assert [path for path in paths if not (TOP / path).exists()] == []
    assert [path for path in scripts if not (TOP / path).is_dir() and not (TOP / f"{path}.py").exists()] == []


def test_the_tables_of_commands_and_settings_are_current():
    page = reference.PAGE.read_text(encoding="utf-8")
    assert reference.GENERATED.findall(page) == ["commands", "run", "settings"]
    assert page == reference.updated(page), "Run: python -m scripts.reference"
