import asyncio
import gzip
import os
from unittest.mock import Mock

import pytest

from inhouse.agent.code.code_search import CodeSearch
from inhouse.agent.code.sources import Sources
from inhouse.agent.documents import store
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.searching import scope
from inhouse.agent.workspace.files import Workspace
from inhouse.serving.chat import Call
from tests import documents
from tests.calling import run_call
from tests.scripted import PATIENCE

POLICY = documents.pdf("Scope", "Backups\nRetention is 35 days.\nAsk Ada.")
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"


@pytest.fixture
def conversions(monkeypatch):
    monkeypatch.setattr(store, "parts_of", counted := Mock(wraps=store.parts_of))
    return counted


def test_a_search_names_the_page_and_the_line_that_read_shows(root, use):
    (root / "my pölicy.pdf").write_bytes(POLICY)
    (root / "old.md").write_text("Retention is 7 days.\n")
    found = "my pölicy.pdf:3:[page 2] Retention is 35 days.\nold.md:1:Retention is 7 days.\n2 lines match."
    assert use("search", pattern="retention") == (found, False)
    assert use("read", path="my pölicy.pdf", offset=3) == ("[page 2]\n3\tRetention is 35 days.\n4\tAsk Ada.", False)
    assert use("search", pattern="retention", glob="*.md")[0].endswith("1 line matches.")
    assert use("search", pattern="Helvetica", path="my pölicy.pdf") == ("No line matches.", False)
    assert "[page 2] Retention" in use("search", pattern="retention period")[0]


@pytest.mark.parametrize("pattern", ["retention", "absent"])
def test_a_search_names_what_it_could_not_read(root, use, pattern):
    (root / "a.md").write_text("retention\n")
    (root / "locked.pdf").write_bytes(documents.encrypted_pdf())
    (root / "torn.docx").write_bytes(b"PK")
    output, _ = use("search", pattern=pattern)
    assert "password is needed: locked.pdf]" in output and "damaged, or too large to convert: torn.docx]" in output
    refusal, failed = use("read", path="locked.pdf")
    assert failed and "encrypted" in refusal


def test_a_search_names_a_file_that_it_may_not_open(root, use):
    (root / "a.md").write_text("retention\n")
    (root / "closed.md").write_text("retention\n")
    (root / "closed.md").chmod(0)
    if os.getuid() == 0:  # In the sandbox, root has no power over another user's files.
        os.chown(root / "closed.md", 12345, 12345)
    found = (
        "a.md:1:retention\n1 line matches.\n[Not searched, since it cannot be opened (Permission denied): closed.md]"
    )
    assert use("search", pattern="retention") == (found, False)


def test_a_search_names_what_it_had_no_time_to_convert(root, use, monkeypatch):
    monkeypatch.setattr(scope, "CONVERTING_SECONDS", 0)
    (root / "a.pdf").write_bytes(POLICY)
    assert "search again: a.pdf]" in use("search", pattern="retention")[0]


def test_a_document_is_converted_once_until_it_changes(root, use, conversions):
    (root / "a.pdf").write_bytes(POLICY)
    (root / "torn.pdf").write_bytes(b"")
    use("search", pattern="retention")
    use("search", pattern="ada")
    use("read", path="a.pdf")
    assert conversions.call_count == 2
    (root / "a.pdf").write_bytes(documents.pdf("Retention is 9 days."))
    assert "9 days" in use("search", pattern="retention")[0]


def test_a_later_run_has_the_text_and_drops_that_of_a_deleted_document(root, tmp_path, conversions):
    workspace = Workspace(root, document_texts=tmp_path / "texts")
    for name in ("a.pdf", "b.pdf"):
        (root / name).write_bytes(POLICY)
        gone = store.converted(workspace, name).file
    (root / "b.pdf").unlink()
    store._pruned.cache_clear()
    assert "35 days" in store.converted(workspace, "a.pdf").text()
    assert conversions.call_count == 2 and not gone.exists()


def test_a_denied_document_is_neither_converted_nor_named(root, use, conversions):
    (root / ".aws").mkdir()
    (root / ".aws/a.pdf").write_bytes(POLICY)
    (root / "link.pdf").symlink_to(".aws/a.pdf")
    assert use("search", pattern="retention") == ("No line matches.", False)
    assert use("read", path="link.pdf")[1] and not conversions.called


def test_secrets_in_a_document_are_masked(root, use):
    lines = (f"Use {TOKEN} here", "-----BEGIN PRIVATE KEY-----", KEY_LINE, "-----END PRIVATE KEY-----")
    (root / "a.docx").write_bytes(documents.word("# Access", *lines))
    outputs = [use("search", pattern="use|MIIE")[0], use("read", path="a.docx", offset=4, limit=1)[0]]
    outputs.append(Sources(Workspace(root), ["a.docx"]).read("a.docx").passages[0].text)
    assert all("[secret:" in output and TOKEN not in output and KEY_LINE not in output for output in outputs)


@pytest.mark.parametrize(
    "call", [("edit", {"old": "35", "new": "7"}), ("edit", {"old": "", "new": "7"}), ("write", {"content": "7"})]
)
def test_a_document_is_not_changed_as_text(root, use, call):
    (root / "a.pdf").write_bytes(POLICY)
    use("read", path="a.pdf")
    refusal, failed = use(call[0], path="a.pdf", **call[1])
    assert failed and "is a document" in refusal and (root / "a.pdf").read_bytes() == POLICY


def test_the_projects_html_is_source_and_its_text_is_found_too(root, use):
    (root / "a.html").write_text("<h1>Backups</h1>\n<p>Kept for <b>35</b>&nbsp;days</p>\n")
    assert use("search", pattern="35 days")[0] == "a.html (as_text):2:[Backups] Kept for 35 days\n1 line matches."
    assert use("search", pattern="kept for")[0].startswith("a.html:2:<p>Kept")
    assert "2\tKept for 35 days" in use("read", path="a.html", as_text=True)[0]
    assert use("write", path="a.html", content="Backups\nKept for 7 days\n")[1]
    assert "<b>35</b>" in use("read", path="a.html")[0]
    assert use("edit", path="a.html", old="<b>35</b>", new="<b>7</b>") == ("Edited a.html.", False)


def test_a_search_says_when_it_has_too_many_pages_to_look_past_their_tags(root, use, monkeypatch):
    monkeypatch.setattr(scope, "MOST_PAGES", 1)
    for name in ("a.html", "b.html"):
        (root / name).write_text("<p>Kept for <b>35</b> days</p>")
    assert use("search", pattern="35 days")[0].endswith(scope.ONLY_SOURCE)
    assert use("search", pattern="kept for")[0].endswith(scope.ONLY_SOURCE)
    assert use("search", pattern="kept")[0].endswith("2 lines match.")
    assert use("search", pattern="35 days", glob="a.html")[0].endswith("1 line matches.")


def test_compressed_documents_are_read_but_a_projects_compressed_data_is_not_searched(root, use):
    (root / "a.PDF.gz").write_bytes(gzip.compress(POLICY))
    (root / "b.txt.gz").write_bytes(gzip.compress("Retention à la carte\r\n".encode() * 20))
    assert use("search", pattern="retention")[0] == "a.PDF.gz:3:[page 2] Retention is 35 days.\n1 line matches."
    assert use("read", path="b.txt.gz")[0].startswith("1\tRetention à la carte\n2")


def test_a_document_in_the_sandboxs_tmp_is_searched(root, environment):
    (root / "a.pdf").write_bytes(POLICY)
    context = ToolContext(Guard(Sandbox(Workspace(root), environment)), PATIENCE, 400)
    asyncio.run(run_call(context, Call("bash", {"command": "mkdir /tmp/out && cp a.pdf /tmp/out"})))
    output, _ = asyncio.run(run_call(context, Call("search", {"pattern": "retention", "path": "/tmp/out"})))
    assert output.startswith("/tmp/out/a.pdf:3:[page 2]")


def test_the_index_has_documents_but_the_map_does_not_wait_for_them(root, tmp_path, conversions):
    (root / "a.pdf").write_bytes(POLICY)
    (root / "torn.xlsx").write_bytes(b"")

    def report(converts):
        sources = Sources(Workspace(root), ["a.pdf", "torn.xlsx"], converts)
        code = CodeSearch(tmp_path / "index", sources, None)
        code.index.refresh()
        return code.report("retention of backups")

    assert report(converts=False) == "Nothing is like that." and not conversions.called
    found = report(converts=True)
    assert found.startswith("a.pdf:2-4 page 2\n") and "35 days" in found and found.endswith(": torn.xlsx]")
