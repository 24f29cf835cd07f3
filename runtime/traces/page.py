"""A session as one HTML page, which has no script and loads nothing."""

from collections.abc import Sequence

import jinja2

from inhouse.agent.events import Event, RunStarted, Steered
from inhouse.agent.tools.image_store import ImageStore, data_url, name_of
from inhouse.runtime.display import run_view
from inhouse.runtime.display.terminal import inert
from inhouse.runtime.session.history import ending
from inhouse.runtime.traces.spans import spans_of
from inhouse.serving.chat import Image


def page(log: Sequence[Event], images: ImageStore) -> str:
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

    def url_of(image: Image) -> str:
        found = images.named(name_of(image))
        return data_url(*found) if found else ""

    templates.globals |= {"url_of": url_of, "steered": [event for event in log if isinstance(event, Steered)]}
    return templates.get_template("page.html").render(
        start=start, end=end, root=spans_of(log), verdict=verdict, call_text=run_view.call_text
    )
