"""Deleting the conversations that have not been used for as long as the setting `retention_days` allows."""

import datetime
import time
from collections import defaultdict

from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import forgetting, history
from inhouse.runtime.session.session import Tell

DAY = 24 * 3600


def apply(paths: Paths, days: int | None, tell: Tell, in_use: str = "") -> None:
    """Delete what is too old, at most once a day, but not the conversation of the session `in_use`. This blocks."""
    stamp = paths.cache / "retention"
    today = f"{datetime.date.today()} {days}".encode()
    if days is None or (stamp.exists() and stamp.read_bytes() == today):
        return
    try:
        if expired := _expired(paths, time.time() - days * DAY, in_use):
            forgetting.delete(paths, expired)
            tell(f"Sessions that were deleted, since retention_days is {days}: {len(expired)}")
        replace_file(stamp, today)
    except (Problem, OSError) as error:
        tell(f"Old sessions could not be deleted. {error}")


def _expired(paths: Paths, before: float, in_use: str) -> list[history.SessionRecord]:
    """Return the turns of the conversations that were last used before that time, as were all their forks."""
    conversations = defaultdict[str, list[history.SessionRecord]](list)
    kept = set[str]()
    for record in history.records(paths):
        conversations[record.conversation].append(record)
        if record.conversation not in kept and (record.file.stat().st_mtime > before or record.start.session == in_use):
            kept.update(each.conversation for each in history.fork_points(paths, record))
    expired = [turn for name, turns in conversations.items() if name not in kept for turn in turns]
    return sorted(expired, key=lambda turn: turn.began)
