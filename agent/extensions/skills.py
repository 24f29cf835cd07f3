"""Skills: folders with a SKILL.md. The prompt has only what fits a small budget, and a body comes when it is wanted."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.extensions.documents import Definition, DocumentReader, Unusable
from inhouse.agent.permissions.effects import READS
from inhouse.agent.retrieval.ranking import best
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.text.clipping import BYTES_PER_TOKEN
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.workspace.files import ToolError
from inhouse.serving.chat import Call, Tool

ABOUT = "Read a skill before work that it covers. "
PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string", "description": "Its name, or words to search."}},
    "required": ["name"],
}
TOOL_TOKENS = 112
"""The tool takes this many tokens without its list, in the wordiest template."""
SUGGESTED = 3
FOUND = 8
ABOUT_CHARACTERS = 300
INLINE_COMMAND = re.compile(r"(?<!\S)!(`[^`\n]+`)")
"""Claude Code runs these itself. Here the model does, so that the rules, the sandbox and undo apply."""


@dataclass(frozen=True)
class Skills:
    reader: DocumentReader
    every: Sequence[Definition]

    @property
    def for_the_model(self) -> list[Definition]:
        return [skill for skill in self.every if not skill.says("disable-model-invocation", True)]

    @property
    def for_the_user(self) -> list[Definition]:
        return [skill for skill in self.every if not skill.says("user-invocable", False)]

    def tool(self, tokens: int) -> ToolDefinition:
        schema = Tool(
            "skill", ABOUT + listing(self.for_the_model, (tokens - TOOL_TOKENS) * BYTES_PER_TOKEN), PARAMETERS
        )
        return ToolDefinition(schema, READS, self._load, parallel_group="reads")

    def suggestion(self, task: str, shown: str) -> str:
        """Describe the skills that suit the task, leaving out those that the text `shown` describes."""
        found = [skill for skill in self._matching(task, SUGGESTED) if _line(skill) not in shown]
        return "\n".join(["Skills that may help, to read with the tool skill:", *map(_line, found)]) if found else ""

    def named_in(self, task: str) -> Definition | None:
        """Return the skill with the longest name whose words are all in the task.

        This is for a model that would not look one up.
        """
        words = set(terms(task))
        names = ((set(terms(skill.name.replace("-", " "))), skill) for skill in self.for_the_model)
        named = [(len(name), skill) for name, skill in names if name and name <= words]
        return max(named, key=lambda found: found[0])[1] if named else None

    def text(self, skill: Definition) -> str:
        """Return a skill's instructions, which say where its other files are."""
        folder = Path(os.path.realpath(skill.file.parent))
        place = self.reader.title(folder) if folder.is_relative_to(self.reader.top) else str(folder)
        body = re.sub(r"\$\{?CLAUDE_SKILL_DIR\b\}?", lambda _: place, skill.body)
        body = INLINE_COMMAND.sub(r"(run \1 to see this)", body)
        has_folder = not skill.is_command and folder.is_dir()
        if has_folder and any(entry.name != skill.file.name for entry in folder.iterdir()):
            body += f"\n\nThe skill's own files are in {place}, where read and bash can reach them."
        return body

    def as_task(self, skill: Definition, arguments: str) -> str:
        """Return the task that a user gives by naming a skill.

        Unless the skill has a place for the arguments, they come first, where the aids look for the kind of task.
        """
        values = _placeholders(skill, arguments)
        names = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        text, count = re.subn(rf"\$({names})(?!\w)", lambda found: values[found[1]], self.text(skill))
        return text if count or not arguments else f"{arguments}\n\n{text}"

    def _matching(self, query: str, count: int) -> list[Definition]:
        by_name = {skill.name: skill for skill in self.for_the_model}
        return [by_name[name] for name in best(query, {name: each.about for name, each in by_name.items()}, count)]

    async def _load(self, context: ToolContext, call: Call) -> str:
        name, _, inner = call.arguments["name"].strip().lstrip("/").partition("/")
        skill = next((each for each in self.for_the_model if each.name.lower() == name.lower()), None)
        if not skill:
            if found := self._matching(call.arguments["name"], FOUND):
                return "\n".join(["Call skill again with one of these names:", *map(_line, found)])
            return f"No skill matches. {listing(self.for_the_model, context.result_characters)}"
        try:
            return self.reader.text(skill.file.parent / inner, skill.file.parent) if inner else self.text(skill)
        except Unusable as why:
            raise ToolError(f"{name}/{inner} cannot be shown: {why}.") from why


def listing(definitions: Sequence[Definition], room: int) -> str:
    """List skills or sub-agents in `room` bytes: each with its description, or else as many names as fit."""
    whole = "".join(f"\n{_line(each)}" for each in definitions)
    if len(whole.encode()) <= room:
        return f"There are:{whole}"
    names: list[str] = []
    for definition in definitions:
        if len(", ".join([*names, definition.name]).encode()) > room:
            names.append(f"{len(definitions) - len(names)} more")
            break
        names.append(definition.name)
    return f"There are: {', '.join(names)}"


def safe_to_show(skills: Skills) -> Iterator[Path]:
    """Yield the skills' folders outside the checkout that commands may see.

    The sandbox hides no secret file there, so a folder that has one is left out.
    """
    for folder in (Path(os.path.realpath(skill.file.parent)) for skill in skills.every if not skill.is_command):
        if not folder.is_relative_to(skills.reader.top):
            found = (Path(parent, name) for parent, inner, names in os.walk(folder) for name in inner + names)
            suspects = (path for path in found if skills.reader.workspace.policy.suspect_names.fullmatch(path.name))
            if secret := next((path for path in suspects if skills.reader.is_restricted(path, folder)), None):
                skills.reader.warn(f"Commands cannot see the skill in {folder}, since it holds {secret.name}.")
            else:
                yield folder


def _line(definition: Definition) -> str:
    return f"- {definition.name}: {definition.about[:ABOUT_CHARACTERS]}"


def _placeholders(skill: Definition, arguments: str) -> dict[str, str]:
    """Return what each name after a dollar sign stands for.

    Claude Code first counted a command's arguments from $1, and now counts from $0. The text shows which is meant.
    """
    words = _split(arguments)
    padded = [*words, *[""] * 10]
    values = {"ARGUMENTS": arguments} | {f"ARGUMENTS[{index}]": padded[index] for index in range(10)}
    values |= dict(zip(skill.words("arguments"), padded, strict=False))
    counts_from_zero = bool(re.search(r"\$0\b|\$ARGUMENTS\[0\]", skill.body))
    if skill.is_command or counts_from_zero:
        values |= {str(number): word for number, word in enumerate(words, 0 if counts_from_zero else 1)}
    return values


def _split(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:
        return arguments.split()
