"""Reading and changing git's index entry by entry, so that two parties can stage different files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from inhouse.agent.events import GitEdit
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.repository import as_input, names_in

INDEX = "index/"
"""The start of an entry's name, before its path. Its value has a line of mode, id and stage for each stage."""
INTENT = "intent to add"
"""The value of an entry that git add -N has made."""
PLAIN_HEADER = b"DIRC\0\0\0\2"
"""The start of an index whose entries have no extended flags, such as the intent to add."""


def entries_in(git: Git, file: Path) -> dict[str, str]:
    """Return the entries of an index file. One that does not exist has none."""
    if not file.exists():
        return {}
    git = git.using(GIT_INDEX_FILE=str(file))
    entries = dict[str, str]()
    for row in names_in(git("ls-files", "--stage", "-z")):
        stage, _, path = row.partition("\t")
        name = INDEX + path
        entries[name] = f"{entries[name]}\n{stage}" if name in entries else stage
    with file.open("rb") as stream:
        is_plain = stream.read(len(PLAIN_HEADER)) == PLAIN_HEADER
    if not is_plain:
        options = ("--cached", "--name-only", "-z", "--ita-invisible-in-index", "--ignore-submodules=none")
        staged = names_in(git("diff-index", *options, git.text("hash-object", "-t", "tree", "--stdin")))
        entries |= dict.fromkeys(entries.keys() - {INDEX + path for path in staged}, INTENT)
    return entries


def stages_of(value: str | None) -> Iterator[tuple[str, str]]:
    """Yield the mode and the object's id of each stage of an entry."""
    if value and value != INTENT:
        for line in value.split("\n"):
            mode, object_id, _ = line.split()
            yield mode, object_id


def write_entries(git: Git, edits: Sequence[GitEdit]) -> None:
    """Change those entries in one update. They keep the user's flags, and git takes their times from the files anew."""
    values = {edit.name.removeprefix(INDEX): edit.after for edit in edits}
    flags = _flags(git, values, [edit.name.removeprefix(INDEX) for edit in edits if not edit.before])
    no_object = "0" * len(git.text("hash-object", "--stdin"))
    rows = [f"0 {no_object} 0\t{path}" for path in values]
    for path, value in values.items():
        if value and value != INTENT:
            rows += (f"{stage}\t{path}" for stage in value.split("\n"))
    git("update-index", "-z", "--index-info", given=as_input(rows))
    for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        if paths := [path for path, tag in flags.items() if tag in tags]:
            git.attempt("update-index", option, "-z", "--stdin", given=as_input(paths))
    if intended := [path for path, value in values.items() if value == INTENT and os.path.isfile(git.folder / path)]:
        from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
        git.attempt("--literal-pathspecs", "add", "--intent-to-add", "--force", *from_input, given=as_input(intended))
    git.attempt("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")


def _flags(git: Git, values: Mapping[str, str | None], added: Sequence[str]) -> dict[str, str]:
    """Return the paths that are to be flagged, each with its tag as git ls-files -v gives it."""
    flags = {row[2:]: row[0] for row in names_in(git("ls-files", "-v", "-z")) if row[0] in "hsS"}
    absent = [path for path in added if not os.path.lexists(git.folder / path)]
    if absent and git.text("config", "--bool", "core.sparseCheckout", fine=(0, 1)) == "true":
        flags |= dict.fromkeys(absent, "S")
    return {path: tag for path, tag in flags.items() if (values.get(path) or "").endswith(" 0")}
