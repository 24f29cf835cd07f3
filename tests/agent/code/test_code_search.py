import asyncio

import pytest

from inhouse.agent.code.code_search import CodeSearch
from inhouse.agent.code.repo_map import repo_map
from inhouse.agent.code.sources import Sources
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.clipping import tokens_in
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import Workspace
from tests.embedding import ByTopic

NET = "def retry_call():\n    wait()\n\n\ndef close():\n    hang_up()\n"


@pytest.fixture
def topics():
    return ByTopic()


@pytest.fixture
def code(root, environment, tmp_path, topics):
    """Gives the search, with its index up to date."""
    (root / "net é.py").write_bytes(b"\xef\xbb\xbf" + NET.replace("\n", "\r\n").encode())
    (root / "main.py").write_text("def main():\n    retry_call()\n    retry_call()\n")
    (root / "README.md").write_text("# Use\nHello.\n# Looks\nThe logo is blue.\n")

    def code(embed=True):
        workspace = Workspace(root, (root / "state",))
        names = asyncio.run(source_files(Sandbox(workspace, environment)))
        search = CodeSearch(tmp_path / "index", Sources(workspace, names), topics.embedder)
        search.index.refresh()
        search.index.embed(60 if embed else -1)
        return search

    return code


def test_meaning_finds_a_section_and_a_name_finds_its_definition(code):
    search = code()
    assert search.report("picture").startswith("README.md:3-4 Looks\n  3: # Looks\n  4: The logo is blue.")
    assert [found.path for found in search.search("retry_call")][:2] == ["net é.py", "main.py"]


def test_tests_come_after_the_code_unless_they_are_asked_for(code, root):
    (root / "test_net.py").write_text("def test_close_hangs_up():\n    close()\n")
    first = [code().search(query, by_meaning=False)[0].path for query in ("hang up", "test of hang up")]
    assert first == ["net é.py", "test_net.py"]


def test_an_edit_embeds_only_the_passages_that_it_changed(code, root, topics):
    code()
    topics.texts.clear()
    (root / "net é.py").write_text("\n\n" + NET.replace("hang_up", "postgres"))
    (root / "README.md").unlink()
    search = code()
    assert [text.split(": ")[1] for text in topics.texts] == ["def close postgres"]
    assert search.report("database").startswith("net é.py:7-8 close")
    assert "README.md" not in [found.path for found in search.search("logo")]


def test_words_find_it_before_anything_is_embedded_and_the_model_is_told(code, topics, monkeypatch):
    monkeypatch.setattr("inhouse.agent.code.code_search.INDEXING_SECONDS", -1)
    report = code(embed=False).report("hang up")
    assert (report.split("\n")[0], "still being built" in report) == ("net é.py:5-6 close", True)
    assert topics.texts == ["hang up"]


def test_what_is_ignored_hidden_secret_or_outside_is_never_indexed(code, root, tmp_path):
    (root / "state").mkdir()
    (root / ".gitignore").write_text("built.py\n")
    for file in (root / "built.py", root / "state" / "a.py", root / ".env", root / "tls.pem", tmp_path / "out.py"):
        file.write_text("zebra")
    (root / "link.py").symlink_to(tmp_path / "out.py")
    (root / "binary.py").write_text("zebra\0")
    (root / "huge.txt").write_text("zebra\n" * 200_000)
    (root / "latin.py").write_bytes(b"def caf\xe9(): giraffe")
    search = code()
    assert (search.search("zebra", by_meaning=False), len(search.search("giraffe", by_meaning=False))) == ([], 1)


def test_the_map_puts_first_what_bears_on_the_task_and_keeps_to_its_budget(code, root):
    (root / "lib").mkdir()
    for number in range(40):
        (root / "lib" / f"m{number}.py").write_text(
            "".join(f"def f{n}(): ...\n" for n in range(40)) + "def last(): ..."
        )
    search = code(embed=False)
    assert repo_map(search, "It does not hang up", 200).startswith("net é.py: retry_call:1, close:5\n")
    assert repo_map(search, "Rename last in lib/m7.py.", 200).split("\n")[0].endswith(", last:41, 19 more")
    assert repo_map(search, "", 200).endswith(" in lib/]")
    assert all(tokens_in(repo_map(search, "close", budget)) <= budget for budget in (1, 10, 50, 200, 1000))


def test_vendored_code_comes_after_the_project_s_own(code, root):
    (root / "vendor").mkdir()
    (root / "vendor/net.py").write_text(NET)
    assert [found.path for found in code().search("retry_call")][:3] == ["net é.py", "main.py", "vendor/net.py"]
