"""inhouse docs, and the agent's use of the shelf. The commands run in this process, and without an embedder."""

import gzip
import shutil
from pathlib import Path

import pytest

from inhouse.agent.rules import files as rule_files
from inhouse.hardware.errors import UsageProblem
from tests import documents
from tests.runtime.cli.test_memory_commands import command, records
from tests.scripted import call

__all__ = ["command"]


@pytest.fixture
def manual(inhouse):
    folder = inhouse.project.with_name("pümp guide").resolve() / "html"
    folder.mkdir(parents=True)
    (folder / "valves.html").write_text("<h1>Valves</h1><p>Close the <b>inlet</b> quokka first.</p>")
    (folder / "torque.pdf").write_bytes(documents.pdf("Scope", "Tighten the flange to 35 Nm."))
    (folder / "broken.pdf").write_bytes(b"%PDF-")
    (folder / ".env").write_text("NAME=quokka")
    (inhouse.user / "diary.md").write_text("My quokka is a secret.")
    (folder / "link.md").symlink_to(inhouse.user / "diary.md")
    return folder


def test_a_manual_from_add_to_remove(command, inhouse, manual):
    added = command("docs", "add", str(manual))
    assert "pümp-guide" in added.stdout and "broken.pdf" in added.stderr
    assert [(each["name"], each["files"]) for each in records(command("docs", "list", "--json"))][1] == (
        "pümp-guide",
        3,
    )
    best = records(command("docs", "search", "tighten flange", "--json"))[0]
    assert (best["path"], best["symbol"]) == (str(manual / "torque.pdf"), "page 2")
    (manual / "new.md").write_text("Feed the quokka.")
    found = records(command("docs", "search", "quokka", "--json"))
    assert {Path(each["path"]).name for each in found} == {"valves.html", "new.md"}
    command("docs", "remove", "pümp-guide")
    assert command("docs", "search", "quokka").stdout == "" and (manual / "new.md").exists()
    assert not [file for file in inhouse.home.rglob("*") if file.is_file() and b"quokka" in file.read_bytes()]


def test_compressed_pages_are_read_and_what_is_left_out_is_named(command, inhouse, manual):
    pages = {"README.gz": b"A wombat.", "faq.html.gz": b"<p>A <b>wombat</b>", "a.pdf.gz": documents.pdf("A wombat.")}
    for name, data in pages.items():
        (manual / name).write_bytes(gzip.compress(data))
    (manual / "old.txt.xz").touch()
    (manual / "elsewhere").symlink_to(inhouse.user)
    (manual / "index.html").symlink_to("valves.html")
    note = command("docs", "add", str(manual)).stderr
    assert all(f"{manual}/{name}" in note for name in ("old.txt.xz", "elsewhere", "link.md"))
    assert "index.html" not in note
    found = records(command("docs", "search", "wombat", "--json"))
    assert {Path(each["path"]).name for each in found} == set(pages)
    assert "link.md" not in command("docs", "add", str(inhouse.user / "diary.md")).stderr


def test_one_document_is_a_manual_without_its_neighbours(command, manual):
    assert "torque" in command("docs", "add", str(manual / "torque.pdf")).stdout
    assert "35 Nm" in command("docs", "search", "flange").stdout
    assert command("docs", "search", "quokka").stdout == ""


def test_a_manual_that_is_gone_or_has_become_a_link_is_named_and_not_read(command, inhouse, manual):
    command("docs", "add", str(manual))
    shutil.rmtree(manual)
    manual.symlink_to(inhouse.user)
    found = command("docs", "search", "quokka")
    assert (found.stdout, "it is missing" in found.stderr) == ("", True)
    run = inhouse("run", "Look.", replies=[call("read", path=str(manual / "diary.md")), "Done."])
    assert "is a secret" not in run.prompts[-1]


def test_inhouse_s_own_manual_is_there_and_errors_point_to_it(command):
    page = rule_files.MANUAL.partition(" describes")[0]
    assert page in [each["path"] for each in records(command("docs", "search", "permissions.toml rule", "--json"))]


def test_the_agent_finds_reads_and_searches_a_manual_within_the_rules(command, inhouse, manual):
    (manual / "salaries.md").write_text("The inlet quokka earns 9000.")
    (inhouse.home / "permissions.toml").write_text(f'[[rule]]\npath = "{manual}/salaries.md"\ndecision = "deny"\n')
    command("docs", "add", str(manual))
    page = str(manual / "valves.html")
    calls = [
        call("find", query="inlet quokka", manuals=True),
        call("read", path=page),
        call("search", pattern="quokka|flange", path=str(manual)),
        call("glob", pattern="*.html", path=str(manual)),
        call("read", path=str(manual / "link.md")),
        call("read", path=str(manual / ".env")),
        call("write", path=str(manual / "new.md"), content="x"),
    ]
    run = inhouse("run", "Look it up.", replies=[*calls, "Done."])
    assert str(manual) in run.prompts[0]
    prompt = run.prompts[-1]
    for shown in (f"{page}:1-2 Valves", "2\tClose the inlet quokka first.", "[page 2] Tighten", f"{page}:2:"):
        assert shown in prompt
    assert not any(hidden in prompt for hidden in ("9000", "NAME=", "is a secret", "No file matches"))
    assert not (manual / "new.md").exists()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("add", "absent"), "nothing at"),
        (("add", "."), "has no PDF"),
        (("add", ".."), "not for the agent"),
        (("add", "../pümp guide", "--name", "inhouse"), "belongs to"),
        (("add", "../pümp guide", "--name", "../x"), "cannot name"),
        (("remove", "inhouse"), "came with"),
        (("remove", "absent"), "No manual"),
        (("search", " "), "empty"),
    ],
)
def test_bad_input_is_refused(command, manual, words, named):
    with pytest.raises(UsageProblem, match=named):
        command("docs", *words)
