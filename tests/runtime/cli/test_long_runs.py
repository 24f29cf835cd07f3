"""What the terminal shows and asks while a run goes on for long."""

import asyncio
from types import SimpleNamespace

import pytest

from inhouse.agent.events import Asked
from inhouse.runtime.display.screen import activity, asking
from inhouse.runtime.display.terminal import Terminal
from inhouse.serving.chat import Delta


def test_a_long_reply_reports_its_progress_once_a_minute(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(activity, "time", SimpleNamespace(monotonic=lambda: clock.now))
    shown = activity.Activity()
    shown.begin(shown.doing)
    reports = []
    for second in range(1, 151):
        clock.now = second
        shown.follow(Delta("word", thinking=True))
        reports.append(shown.report().strip())
    assert list(filter(None, reports)) == ["Thinking, 60 tokens", "Thinking, 120 tokens"]


@pytest.mark.parametrize(("typed", "choice"), [("y", "yes"), ("Yes", "yes"), ("n", "no"), ("", "no"), (None, "no")])
def test_only_a_yes_lifts_a_limit(monkeypatch, typed, choice):
    monkeypatch.setattr(asking, "os", SimpleNamespace(isatty=lambda _: True))
    monkeypatch.setattr(asking, "in_foreground", lambda: True)
    monkeypatch.setattr(asking.termios, "tcflush", lambda *_: None)
    asker = asking.Asker(Terminal(), line=lambda _: asyncio.sleep(0, typed))
    assert asyncio.run(asker(Asked("limit", "The limit of 2 steps was reached."))).choice == choice
