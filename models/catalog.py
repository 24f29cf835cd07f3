"""Models by name: those that come with inhouse, and the user's own."""

import difflib
import functools
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.metadata.geometry import Geometry, estimated_beside
from inhouse.models.metadata.shape import Shape
from inhouse.models.profile import Aid, Sampling, ToolShape

EMBEDDER = "all-minilm-l6-v2"
FORMAT = 1
REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"
TAG = r"[A-Za-z0-9][\w-]*"
Form = Literal["gguf", "safetensors", "vllm", "mlx"]
"""The format of a model's weights. Safetensors are plain, or quantised for vLLM or for MLX."""
Size = Annotated[int, Field(ge=0, lt=2**50)]
SAFETENSORS = "SAFETENSORS"
"""The tag that, in place of a quantisation, names a repository's own weights."""


class Unavailable(Problem):
    """The hub will not give this model, though it may give another."""


class Projector(BaseModel):
    """The file in a model's repository with which its GGUF weights see images."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file: str
    sha256: str = ""
    size: Size = 0


class Entry(BaseModel):
    """One model in one quantisation. The fields are explained in docs/models.md."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    repository: str = ""
    path: Path | None = None
    kind: Literal["chat", "embedder", "drafter"] = "chat"
    form: Form = "gguf"
    revision: str = "main"
    files: Mapping[str, str] = {}
    quantisation: Annotated[str, Field(pattern=f"^{TAG}$")] = "Q4_K_M"
    size: Size = 0
    head_size: Size = 0
    vision_size: Size = 0
    projector: Projector | None = None
    shape: Shape | None = None
    demo: bool = False
    licence: str = ""
    dialect: str = ""
    sampling: Sampling | None = None
    aids: frozenset[Aid] | None = None
    """The aids that help this model. If it is None, the model's size decides."""
    tool_shape: ToolShape | None = None
    out_of_time: str = ""
    """The sentence that ends a thought which has used up its budget, if the model's makers advise one."""
    drafter: str = ""
    """The name of an entry that can draft for this model on llama-server."""

    @property
    def model(self) -> str:
        """Return the name that all quantisations of this model share."""
        return self.name if self.path else self.name.partition(":")[0]

    @property
    def in_place(self) -> Path | None:
        """Return the path of the weights if they are used where they lie, and so are never in the store."""
        return self.path if self.path and (self.form != "gguf" or not self.path.is_dir()) else None

    @property
    def geometry(self) -> Geometry | None:
        """Return the geometry as far as it can be told before a download, or None if the entry has no shape."""
        if not self.shape:
            return None
        geometry = estimated_beside(self.shape, self.quantisation, self.size, self.head_size, self.vision_size)
        return replace(geometry, vision=self.projector.size) if self.projector else geometry

    @property
    def known_quantisation(self) -> str:
        """Return the quantisation, or "" if it is only a preference and the file may have another."""
        return self.quantisation if self.files or "quantisation" in self.model_fields_set else ""


@functools.cache
def catalog() -> Mapping[str, Entry]:
    """Return the models that come with inhouse by name, best first."""
    tables = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text())
    return {entry.name: entry for name, table in tables.items() for entry in _entries(name, table)}


def with_own(file: Path) -> Mapping[str, Entry]:
    """Return the catalog with the models in the user's `file` added to it, or in place of their namesakes."""
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return catalog()
    except (ValueError, RecursionError) as error:
        raise UsageProblem(f"{file} is not valid TOML: {error}.", "Correct it, and save it as UTF-8.") from error
    if tables.pop("format", FORMAT) != FORMAT:
        raise UsageProblem(f"{file} has a format that this inhouse does not know.", "Upgrade inhouse.")
    own = {entry.name: entry for name, table in tables.items() for entry in _own_entries(name, table, file)}
    replaced = {entry.model for entry in own.values()}
    return {name: entry for name, entry in catalog().items() if name in own or entry.model not in replaced} | own


def lookup(name: str, known: Mapping[str, Entry] | None = None) -> Entry:
    """Return the entry for a catalog name or a hub repository. Either may end in a colon and a quantisation."""
    known = known or catalog()
    base, _, tag = name.lower().partition(":")
    forms = [entry for entry in known.values() if base in (entry.model, entry.repository.lower() or entry.model)]
    if found := next((entry for entry in forms if tag in ("", entry.quantisation.lower())), None):
        return found
    if re.fullmatch(f"{REPOSITORY}(:{TAG})?", name):
        return unlisted(name)
    if forms:
        tags = ", ".join(f"{base}:{entry.quantisation.lower()}" for entry in forms)
        raise UsageProblem(f"The catalog has no {tag!r} of {base}.", f"Name one of: {tags}")
    near = [other for other in known if other.startswith(f"{base}-")] or difflib.get_close_matches(base, known, n=1)
    suggestion = f" Did you mean {near[0]}?" if near else ""
    raise UsageProblem(
        f"There is no model named {name!r}.{suggestion}",
        "Name a GGUF file, a model's folder, a hub repository, or one that this lists: inhouse models",
    )


def unlisted(name: str) -> Entry:
    """Return an entry for a hub repository that is not in the catalog."""
    repository, _, tag = name.partition(":")
    if tag.upper() == SAFETENSORS:
        return Entry(name=f"{repository}:{SAFETENSORS}", repository=repository, form="safetensors")
    if re.fullmatch(TAG, tag):
        return Entry(name=f"{repository}:{tag.upper()}", repository=repository, quantisation=tag.upper())
    return Entry(name=name, repository=name)


def _entries(name: str, table: Mapping[str, Any]) -> Iterator[Entry]:
    """Yield an entry for each quantisation and form in a model's table. The usual one has the bare name."""
    usual = {**table, "name": name}
    others = {**usual.pop("quantisations", {})}
    for form, repositories in {**usual.pop("other_engines", {})}.items():
        for at, repository in enumerate(repositories):
            others[f"{form}{at or ''}"] = {"form": form, "repository": repository, "path": None}
    yield Entry(**usual)
    for tag, other in others.items():
        fresh: dict[str, Any] = {
            "revision": "main",
            "files": {},
            "size": 0,
            "head_size": 0,
            "vision_size": 0,
            "quantisation": tag,
        }
        if "repository" in other or "path" in other:
            fresh["projector"] = None
        yield Entry(**{**usual, **fresh, **other, "name": f"{name}:{tag.lower()}"})


def _own_entries(name: str, table: Any, file: Path) -> list[Entry]:
    def wrong(reason: str) -> UsageProblem:
        remedy = 'An entry is a table like ["my-model"] with a repository or a path. Correct it, or take it out.'
        return UsageProblem(f"{name!r} in {file} is wrong: {reason}.", remedy)

    if not re.fullmatch(r"[a-z0-9]+([._-][a-z0-9]+)*", name) or len(name) > 100:
        raise wrong("a name is up to 100 small letters and digits, with single dots or dashes between")
    try:
        entries = list(_entries(name, table))
    except ValidationError as error:
        first = error.errors()[0]
        raise wrong(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except TypeError as error:
        raise wrong("a table is expected") from error
    if any(bool(entry.repository) == bool(entry.path) for entry in entries):
        raise wrong("it needs either a repository or a path")
    return [_with_absolute_path(entry, file.parent) for entry in entries]


def _with_absolute_path(entry: Entry, folder: Path) -> Entry:
    path = folder / os.path.expanduser(entry.path) if entry.path else None
    return entry.model_copy(update={"path": path})
