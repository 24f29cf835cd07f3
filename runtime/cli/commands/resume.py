"""inhouse resume"""

import os
from collections.abc import Mapping
from pathlib import Path

from inhouse.agent.secrets.masked_log import masked_log
from inhouse.runtime.cli.commands.run import carry_out, watcher
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load, with_kept
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import history, session, typed_secrets


def resume(name: str | None, flags: Mapping[str, object], as_json: bool) -> int:
    paths = locate()
    terminal = Terminal()
    record = history.find(paths, name)
    start = record.start
    given = {key for key, value in flags.items() if value is not None}
    settings = with_kept(load(paths.settings, **flags), start.settings, but=given)
    if settings.model and "model" in given and Path(settings.model).is_file():
        settings = settings.model_copy(update={"model": str(Path(settings.model).absolute())})
    with session.again(paths, settings, terminal.note, record, wait=True) as turn:
        end = history.ending(turn.events)
        if not end or end.outcome != "done":
            os.chdir(record.folder if record.folder.is_dir() else start.workspace)
            return carry_out(start.task, start.check, turn, terminal, yes=False, as_json=as_json)
        terminal.note(f"Session {start.session} is done already.")
        if turn.owes_commit:
            turn.events[:] = masked_log(turn.events, typed_secrets.masks_for(paths, record))
            with turn.reopened(watcher(paths, terminal, as_json)) as (changes, append):
                turn.commit(changes, append)
        return 0
