"""Moving a project's notes, above all into its checkout. Until then, notes that came with a clone are not read."""

import contextlib
import shutil
from pathlib import Path

from inhouse.agent.memory.providers.file_provider import FileProvider
from inhouse.agent.memory.providers.note_store import CONTENTS, EPISODES, PROPOSED, SUPERSEDED
from inhouse.hardware.errors import UsageProblem

PRIVATE = "".join(f"/{name}/\n" for name in (EPISODES, PROPOSED, SUPERSEDED))


def share(files: FileProvider, shared: Path) -> None:
    """Move the notes into a folder of the project's checkout, and leave a link where they were."""
    own = files.store.folder
    if links := [path for path in (shared, *shared.rglob("*")) if path.is_symlink()]:
        raise UsageProblem(f"{links[0]} is a link, which could lead anywhere.", "Remove it, and try again.")
    with files.index.locked():
        shared.mkdir(exist_ok=True)
        if not own.is_symlink():
            own.mkdir(parents=True, exist_ok=True)
            move_notes(own, shared)
            own.symlink_to(shared)
        with contextlib.suppress(FileExistsError), (shared / ".gitignore").open("x") as ignore:
            ignore.write(PRIVATE)
        files.sync()


def move_notes(source: Path, destination: Path) -> None:
    """Move a folder's notes into another folder. Where two different notes have one name, both are kept."""
    for file in sorted(filter(Path.is_file, source.rglob("*"))):
        target = destination / file.relative_to(source)
        while target.exists() and target.read_bytes() != file.read_bytes() and file.name != CONTENTS:
            target = target.with_stem(f"{target.stem}-mine")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, target)
    shutil.rmtree(source)
