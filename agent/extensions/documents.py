"""Reading the Markdown files that extend the agent. A repository's cannot lead to what the agent may not read."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.rules.files import files_below
from inhouse.agent.text.front_matter import FRONT_MATTER, load_yaml
from inhouse.agent.text.lines import plain_text
from inhouse.agent.workspace.disk import read_file
from inhouse.agent.workspace.files import UNDECODED, Workspace
from inhouse.hardware.errors import UsageProblem

MAX_BYTES = 2**20
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
NAME = re.compile(r"\w[\w.:-]{0,63}")
PROSE = re.compile(r"(?m)^(description|argument-hint):[ \t]+([^\"'|>\s].*)$(?!\n[ \t]+\S)")
"""People write these unquoted, colons and brackets and all, and other agents accept that."""
LONG_PROSE = re.compile(r"(?ms)^description:(.*?)(?=^(?!user:|assistant:)[a-z][\w-]*:|\Z)")
"""This matches a description up to the next field. Generated sub-agents have example conversations there."""
Warn = Callable[[str], None]


class Unusable(Exception):
    """A file cannot be used. The message says why, as the end of a sentence."""


@dataclass(frozen=True)
class DocumentReader:
    """This reads the files that extend the agent, within the workspace's rules and with secrets masked."""

    workspace: Workspace
    top: Path
    """This is the checkout around the workspace, or else the workspace."""
    warn: Warn
    imposed: Path
    """This is the organisation's folder. No rule hides its files, and one that cannot be used stops the run."""

    @property
    def folders(self) -> list[Path]:
        """Return the folders from the top of the checkout down to the workspace."""
        root = self.workspace.root
        return [folder for folder in (*reversed(root.parents), root) if folder.is_relative_to(self.top)]

    def text(self, file: Path, within: Path | None) -> str:
        """Return a file's text, or raise Unusable. The file must really lie `within` that folder, if one is given."""
        real = Path(os.path.realpath(file))
        if within and not real.is_relative_to(os.path.realpath(within)):
            raise Unusable(f"it leads out of {within}")
        is_hidden = within and any(map(real.is_relative_to, self.workspace.hidden))
        is_imposed = not within and file.is_relative_to(self.imposed)
        if is_hidden or (not is_imposed and self.is_restricted(file, within or real.parent)):
            raise Unusable("the rules keep it from the agent")
        try:
            if not real.is_file():
                raise Unusable("it is not a file")
            data = read_file(real, MAX_BYTES)
        except OSError as error:
            raise Unusable(f"it cannot be read ({error.strerror})") from error
        return self.workspace.masks.masked(plain_text(self._decoded(file, data)))

    def _decoded(self, file: Path, data: bytes) -> str:
        """Decode UTF-8, or what a byte order mark names. Other bytes are read as Windows-1252, with a warning."""
        if encoding := next((name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark)), None):
            return data.decode(encoding, errors="replace")
        if b"\0" in data:
            raise Unusable("it is not UTF-8 text, but binary data or UTF-16. Save it as UTF-8")
        decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
        text = decoder.decode(data, final=len(data) < MAX_BYTES)  # The limit can fall inside a character.
        if first := UNDECODED.search(text):
            line = text.count("\n", 0, first.start()) + 1
            self.warn(
                f"{self.title(file)} is not UTF-8, from line {line} on. "
                "It is read as Windows-1252, which garbles any other encoding. Save it as UTF-8."
            )
        return UNDECODED.sub(lambda byte: byte[0].encode(errors="surrogateescape").decode("cp1252", "replace"), text)

    def is_restricted(self, file: Path, folder: Path) -> bool:
        """Say whether the rules keep a file from the agent.

        Rules go by the checkout, so a file in a `folder` beyond it is also judged as if that were the workspace.
        """
        names = [str(file)]
        if not folder.is_relative_to(self.top):
            names.append(os.path.relpath(os.path.realpath(file), os.path.realpath(folder)))
        return any(self.workspace.restriction(name).decision != "allow" for name in names)

    def title(self, file: Path) -> str:
        """Return the path by which a file is shown to the user and the model."""
        if file.is_relative_to(self.top):
            return plain_text(os.path.relpath(file, self.workspace.root))
        if file.is_relative_to(Path.home()):
            return plain_text(f"~/{file.relative_to(Path.home())}")
        return plain_text(str(file))

    def definitions(
        self, files: Iterable[Path], within: Path | None, kind: str, parse: Callable[[Path, str], "Definition"]
    ) -> Iterator["Definition"]:
        """Read skills, commands or sub-agents, whose files must lie `within` that folder, if one is given."""
        for file in files:
            try:
                yield parse(file, self.text(file, within))
            except Unusable as why:
                self.leave_out(kind, file, why)

    def leave_out(self, kind: str, file: Path, why: Unusable) -> None:
        self.require_optional(file, why)
        self.warn(f"The {kind} {self.title(file)} is left out: {why}.")

    def require_optional(self, file: Path, why: Unusable) -> None:
        """Raise a Problem if a file that cannot be used is the organisation's."""
        if file.is_relative_to(self.imposed):
            raise UsageProblem(f"{file} cannot be used: {why}.", "Ask your administrator to fix it.")


def markdown_below(folder: Path, within: Path | None) -> list[Path]:
    """Return the Markdown files in a folder and its subfolders. A link out of `within` is returned, not followed."""
    return [file for file in files_below(folder, within) if file.suffix == ".md" or file.is_dir()]


@dataclass(frozen=True)
class Definition:
    """This is a skill, a command or a sub-agent, as its file defines it."""

    name: str
    about: str
    body: str
    fields: Mapping[str, object]
    file: Path = Path()
    is_command: bool = False
    """A command is a skill of one file, with no folder of its own."""

    def says(self, key: str, value: bool) -> bool:
        """Say whether a field is explicitly set to this truth value."""
        return str(self.fields.get(key)).lower() in (("true", "yes") if value else ("false", "no"))

    def words(self, key: str) -> list[str]:
        """Return the items of a field that is a list, or a line with commas or spaces."""
        value = self.fields.get(key, "")
        line = " ".join(map(str, value)) if isinstance(value, list) else str(value)
        return re.findall(r"[^\s,(]+(?:\([^)]*\))?", line)


def parse(file: Path, text: str) -> Definition:
    """Read a skill or a sub-agent from its file's text, or raise Unusable."""
    if not FRONT_MATTER.match(text):
        raise Unusable("it does not begin with front matter between two lines of ---")
    fields, body = _split(text)
    default_name = file.parent.name if file.stem.upper() == "SKILL" else file.stem
    return _definition(fields.get("name") or default_name, fields, body, file)


def parse_command(folder: Path, file: Path, text: str) -> Definition:
    """Read a command, which is named after its path in `folder`. Without a description, it is for the user alone."""
    fields, body = _split(text)
    if not body:
        raise Unusable("it is empty")
    if not fields.get("description"):
        fields |= {"description": body.partition("\n")[0].strip("# ")[:100] or "-", "disable-model-invocation": "true"}
    name = ":".join(file.relative_to(folder).with_suffix("").parts)
    return replace(_definition(name, fields, body, file), is_command=True)


def _split(text: str) -> tuple[dict[str, object], str]:
    """Return the fields of the front matter, if there is any, and the text after it."""
    found = FRONT_MATTER.match(text)
    if not found:
        return {}, text.strip()
    joined = LONG_PROSE.sub(lambda field: f"description: {' '.join(field[1].split())}\n", found[1])
    fields = _loaded(found[1]) or _loaded(joined)
    if not isinstance(fields, dict):
        raise Unusable("its front matter is not a YAML mapping")
    return fields, text[found.end() :].strip()


def _definition(given_name: object, fields: Mapping[str, object], body: str, file: Path) -> Definition:
    name = "-".join(given_name.split()) if isinstance(given_name, str) else ""
    about = fields.get("description")
    if not NAME.fullmatch(name):
        raise Unusable("its name is not up to 64 letters, digits and hyphens")
    if not (isinstance(about, str) and about.strip()):
        raise Unusable("its front matter has no description")
    flat = {key: value for key, value in fields.items() if not _is_nested(value)}
    return Definition(name, " ".join(plain_text(about).split()), body, flat, file)


def _loaded(front: str) -> object:
    """Parse front matter, after quoting the fields that hold prose."""
    quoted = PROSE.sub(lambda line: f"{line[1]}: |-\n  {line[2]}", front)
    return load_yaml(quoted)


def _is_nested(value: object) -> bool:
    """Say whether a value is nested. No field of ours is, and through aliases such a value could be vast."""
    return isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(item, str) for item in value))
