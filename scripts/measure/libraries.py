"""How often `find` has the right passage of an installed library among its first five.

The project is this checkout, with its .venv. The indexes start empty, as they do for a user's first question.
"""

import asyncio
import functools
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.find import find
from inhouse.agent.workspace.files import Workspace
from inhouse.runtime.config.paths import locate
from inhouse.runtime.knowledge.indexing import code_search
from inhouse.serving.chat import Call
from scripts.measure.measuring import labelled, real_embedder

PLACE = re.compile(r"(?m)^(\S+):(\d+)-(\d+)")


def is_answered(context: ToolContext, query: str, library: str, file: str, text: str) -> bool:
    result = asyncio.run(find.run(context, Call("find", {"query": query, "library": library})))
    for name, first, last in PLACE.findall(result.output)[:5]:
        passage = Path(name).read_text().splitlines()[int(first) - 1 : int(last)]
        if name.endswith(f"/{file}") and any(text in line for line in passage):
            return True
    print(f"Missed: {query}", flush=True)
    return False


with tempfile.TemporaryDirectory() as scratch:
    workspace = Workspace(Path.cwd().resolve())
    search = functools.partial(code_search, replace(locate(), cache=Path(scratch)), workspace, real_embedder())
    context = ToolContext(Guard(Sandbox(workspace, os.environ)), 60, 16_000, code_search=search)
    questions = labelled("libraries.tsv")
    results = [is_answered(context, *question) for question in questions]
    print(f"Among the first five: {sum(results)} of {len(results)}")
