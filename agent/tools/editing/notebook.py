"""A Jupyter notebook as text, in which a line such as `[cell 3: code]` starts each cell. Edits work on that text."""

import json
import re
import uuid
from dataclasses import dataclass
from typing import Any

from inhouse.agent.text.clipping import clip
from inhouse.agent.text.lines import BOM, usual_ending, with_line_endings_of
from inhouse.agent.workspace.files import ToolError

HEADING = re.compile(r"(?m)^\[cell(?: (\d+))?: (code|markdown|raw)\](?:\n|\Z)")
USAGE = "[To add a cell, write a line [cell: code] or [cell: markdown]. To delete one, remove it with its heading.]"
OUTPUT_CHARACTERS = 600
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
Json = dict[str, Any]


@dataclass(frozen=True)
class Notebook:
    stored: str
    """The file's own text."""
    document: Json
    text: str
    outputs: dict[int, str]
    """What each cell has printed, in brief, by the number of the cell's last line in `text`."""

    def with_text(self, text: str) -> str:
        """Return the file's text for changed cells. A cell whose source has changed loses its outputs."""
        lead, *parts = HEADING.split(text)
        if lead.strip():
            raise ToolError(f"A notebook starts with a cell's heading. {USAGE}")
        unused = {str(number): cell for number, cell in enumerate(self.document["cells"], 1)}
        cells = []
        for number, kind, source in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            cells.append(self._changed(unused.pop(number, None), kind, source.removesuffix("\n")))
        indent = re.search(r"\n([ \t]+)", self.stored)
        is_escaped = self.stored.isascii() and not self.text.isascii()
        written = json.dumps(
            {**self.document, "cells": cells}, indent=indent[1] if indent else None, ensure_ascii=is_escaped
        )
        start = BOM if self.stored.startswith(BOM) else ""
        end = "\n" if self.stored.endswith("\n") else ""
        return with_line_endings_of(self.stored, start + written + end, usual_ending(self.stored))

    def _changed(self, cell: Json | None, kind: str, source: str) -> Json:
        if cell and cell["cell_type"] == kind and _source_of(cell) == source:
            return cell
        is_new = cell is None
        cell = {"metadata": {}, **(cell or {}), "cell_type": kind, "source": source.splitlines(keepends=True)}
        if is_new and self.document.get("nbformat_minor", 0) >= 5:  # Earlier versions of the format forbid ids.
            cell["id"] = uuid.uuid4().hex[:8]
        if kind == "code":
            cell |= {"execution_count": None, "outputs": []}
        foreign = ("attachments",) if kind == "code" else ("execution_count", "outputs")
        return {key: cell[key] for key in sorted(cell) if key not in foreign}


def notebook_in(path: str, stored: str) -> Notebook | None:
    """Return the notebook that a file holds, or None if it is no notebook or cannot be shown as text."""
    if not path.endswith(".ipynb"):
        return None
    lines: list[str] = []
    outputs = {}
    try:
        document = json.loads(stored.removeprefix(BOM))
        for number, cell in enumerate(document["cells"], 1):
            lines += [f"[cell {number}: {cell['cell_type']}]", *_source_of(cell).split("\n")]
            if printed := "\n".join(map(_output_text, cell.get("outputs", ()))):
                outputs[len(lines)] = f"[output: {clip(printed, OUTPUT_CHARACTERS)}]"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    text = "".join(f"{line}\n" for line in lines)
    if len(HEADING.findall(text)) != len(document["cells"]):
        return None
    return Notebook(stored, document, text, outputs)


def _source_of(cell: Json) -> str:
    return "".join(cell["source"]).replace("\r\n", "\n")


def _output_text(output: Json) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    text = COLOUR.sub("", "".join(output.get("text") or data.get("text/plain", ""))).strip()
    images = [f"({kind})" for kind in data if kind.startswith("image/")]
    return " ".join([text, *images]).strip()
