"""A session as one HTML page, which has no script and loads nothing."""

from collections.abc import Sequence

import jinja2

from inhouse.agent.events import Event, RunStarted
from inhouse.runtime.display import run_view
from inhouse.runtime.display.terminal import inert
from inhouse.runtime.session.history import ending
from inhouse.runtime.traces.spans import spans_of


def page(log: Sequence[Event]) -> str:
    start = log[0]
    end = ending(log)
    assert isinstance(start, RunStarted)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: inert(value) if type(value) is str else value,
    )
    verdict = run_view.verdict(start, end) if end else "Not finished: it was killed, or is still running."
    return templates.get_template("page.html").render(
        start=start, end=end, root=spans_of(log), verdict=verdict, call_text=run_view.call_text
    )
