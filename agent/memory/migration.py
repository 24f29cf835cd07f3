"""Carrying episodes over from format 1, which kept them only in Chroma, in one folder for each project."""

import datetime
import re
import shutil
from pathlib import Path

from filelock import FileLock

from inhouse.agent.memory.note import Note, id_for
from inhouse.agent.memory.providers.file_provider import FileProvider
from inhouse.agent.memory.providers.note_store import EPISODES
from inhouse.agent.retrieval import chroma
from inhouse.hardware.errors import Problem

EPISODE = re.compile(
    r'(?P<date>\d{4}-\d\d-\d\d): "(?P<task>.*?)" was (?P<outcome>(?:not )?done); '
    r"(?:the (?P<check>check \w+)|unchecked); (?:nothing changed(?:; answer: .*)?|changed (?P<files>.*))"
)


def migrate(old: Path, files: FileProvider) -> None:
    """The old folder goes only once every note is written, and a second try writes the same notes."""
    if not old.exists():
        return
    with FileLock(old.with_suffix(".lock")):  # Which the release that wrote it also takes.
        if not old.exists():
            return
        try:
            with chroma.afresh(old, "episodes") as episodes:
                found = episodes.get(include=["documents"])
        except chroma.Damaged as error:
            aside = old.rename(old.with_suffix(".damaged"))
            raise Problem(
                f"The episodes of an earlier release cannot be read: {str(error)[:200]}",
                f"They were set aside in {aside}. Memory works without them from the next command on.",
            ) from error
        with files.index.owned():
            for session, line in zip(found["ids"], found["documents"] or [], strict=True):
                files.shelf.put(_note(session, line))
            files.follow()
        shutil.rmtree(old.rename(old.with_suffix(".done")))
        old.with_suffix(".lock").unlink()


def _note(session: str, line: str) -> Note:
    """Without the answer, which may have been wrong for a long time."""
    today, text, date, files = datetime.date.today(), line, None, []
    if found := EPISODE.fullmatch(line):
        check = f" The {found['check']}." if found["check"] else ""
        text = f"{found['task']}\n\nThat task was {found['outcome']}.{check} It changed {found['files'] or 'no file'}."
        date = datetime.date.fromisoformat(found["date"])
        files = [name for name in (found["files"] or "").split(", ") if name and not name.endswith("...")]
    name = f"{EPISODES}/{id_for(f'{text} {session}')}"
    return Note(name, text, "episode", f"run {session}", date or today, today, dict.fromkeys(files, ""))
