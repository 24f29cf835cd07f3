"""inhouse export"""

import asyncio
import re
from pathlib import Path

from inhouse.agent.secrets.masked_log import masked_log
from inhouse.agent.tools.image_store import ImageStore
from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import history, typed_secrets
from inhouse.runtime.traces import otlp
from inhouse.runtime.traces.page import page
from inhouse.runtime.traces.spans import spans_of


def export(name: str | None, html: str | None, spans: str | None, *, content: bool) -> None:
    if not (html or spans):
        raise UsageProblem("Nothing says where to export to.", "Add --html FILE, --otlp FILE or --otlp URL.")
    if spans and re.fullmatch(r"[^/]+:\d+(/.*)?", spans):
        raise UsageProblem(f"{spans} looks like a collector's address.", f"Give it whole: --otlp http://{spans}")
    paths = locate()
    terminal = Terminal()
    load(paths.settings)  # For its offline policy.
    record = history.find(paths, name)
    log = masked_log(record.events(), typed_secrets.masks_for(paths, record))
    if html:
        _write(html, page(log, ImageStore(paths.sessions)), terminal)
    if spans and "://" in spans:
        asyncio.run(otlp.send(spans_of(log), spans, content=content))
        terminal.note("The collector took the spans.")
    elif spans:
        _write(spans, otlp.as_json(spans_of(log), content=content), terminal)


def _write(name: str, text: str, terminal: Terminal) -> None:
    if name == "-":
        print(text, end="")
    elif Path(name).is_dir():
        raise UsageProblem(f"{name} is a folder.", "Name a file to write.")
    else:
        replace_file(Path(name).resolve(), text.encode())
        terminal.note(f"Wrote {name}")
