"""inhouse config"""

import json

from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load, require_known, sources, to_show
from inhouse.runtime.display.terminal import Terminal, edit

FORMAT = 1
WIDEST_VALUE = 30
NEW_FILE = """# The settings of inhouse. To list them, run: inhouse config
# model = "qwen3.5-9b"
# check_timeout = 1200
"""


def config(name: str | None, *, edits: bool, as_json: bool) -> None:
    file = locate().settings
    terminal = Terminal()
    if name is not None:
        require_known(name)
    if edits:
        if not file.exists():
            replace_file(file, NEW_FILE.encode())
        if not edit(file):
            raise Problem("The editor failed.", f"Set EDITOR to another, or open {file} yourself.")
    values = to_show(load(file))
    given = sources(file)
    rows = {key: (value, *given.get(key, ("default", ""))) for key, value in values.items() if name in (None, key)}
    if as_json:
        listed = {key: dict(zip(("value", "source", "place"), row, strict=True)) for key, row in rows.items()}
        print(json.dumps({"format": FORMAT, "file": str(file), "settings": listed}, indent=2))
        return
    texts = {key: "" if value is None else json.dumps(value, ensure_ascii=False) for key, (value, *_) in rows.items()}
    left = max(map(len, texts))
    middle = min(WIDEST_VALUE, max(map(len, texts.values())))
    for key, (_, source, place) in rows.items():
        words = {"default": "default", "file": file.name, "variable": place, "lock": f"locked by {place}"}[source]
        style = "dim" if source == "default" else "bold"
        terminal.coloured((f"{key:{left}}  {texts[key]:{middle}}  ", style.replace("dim", "")), (words, style))
    if name is None:
        terminal.note(f"\nYour file is {file}. To change it, run: inhouse config --edit", "dim")
