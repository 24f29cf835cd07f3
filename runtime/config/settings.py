"""Settings: locks beat flags, then INHOUSE_* variables, the settings file and the defaults. See docs/settings.md."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from inhouse.agent.memory.providers.mcp_server import ServerSettings
from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline
from inhouse.models.profile import Aid, Effort, Extra
from inhouse.runtime.config.paths import ORGANISATION

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
OF_THE_STORE = ("undo_store_mib", "undo_file_mib", "undo_ignored_mib")
OF_THE_DAEMON = {"daemon", "idle_seconds"}
OF_THE_POLICY = {"offline", "offline_allow"}
LOCKED = ORGANISATION / "settings.toml"


def _listed(value: object) -> object:
    return [word for word in value.replace(",", " ").split() if word != "none"] if isinstance(value, str) else value


def _searched(value: object) -> object:
    """As PATH is written, since a folder's name may hold spaces and commas."""
    return [name for name in value.split(":") if name] if isinstance(value, str) else value


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)]
Extension = Literal["instructions", "skills", "hooks", "agents"]


class Role(BaseModel):
    """Without `endpoint` it is on the run's own, if there is one. An empty one means a local engine."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = None
    endpoint: str | None = None
    endpoint_key: SecretStr | None = None


def _role(value: object) -> object:
    return {"model": value} if isinstance(value, str) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="INHOUSE_", env_ignore_empty=True, frozen=True)

    model: str | None = None
    engine: Literal["llama-server", "vllm", "mlx", "transformers", "llama-cpp-python"] | None = None
    context: Annotated[int, Field(ge=1024, le=2**24)] | None = None
    overcommit: bool = False
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    speculation: bool = True
    saved_prompts_mib: Annotated[int, Field(ge=0)] = 2048
    llama_server: Path | None = None
    daemon: bool = True
    idle_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 900
    offline: bool = False
    offline_allow: Words = ()
    endpoint: str | None = None
    endpoint_key: SecretStr = SecretStr("")
    attempts: PositiveInt | None = None
    aids: Annotated[frozenset[Aid] | None, NoDecode, BeforeValidator(_listed)] = None
    think: Effort = "medium"
    plan: bool = False
    memory: bool = True
    check_timeout: Seconds = 600
    command_timeout: Seconds = 120
    extras: Annotated[frozenset[Extra] | None, NoDecode, BeforeValidator(_listed)] = None
    agent: Annotated[str, Field(pattern=r"^\w[\w-]{0,63}$")] | None = None
    embedder: Path | None = None
    memory_review: bool = True
    memory_server: Annotated[ServerSettings | None, NoDecode, BeforeValidator(_from_json)] = None
    recall_floor: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.32
    recall_tokens: Annotated[int, Field(ge=0)] | None = None
    map_tokens: PositiveInt = 1000
    tool_tokens: Annotated[int, Field(ge=0)] = 250
    extensions: Annotated[frozenset[Extension] | None, NoDecode, BeforeValidator(_listed)] = None
    instruction_tokens: PositiveInt | None = None
    skill_tokens: Annotated[int, Field(ge=0)] = 150
    roles: Annotated[
        dict[str, Annotated[Role, BeforeValidator(_role)]] | None, NoDecode, BeforeValidator(_from_json)
    ] = None
    slots: Annotated[int, Field(ge=1, le=64)] | None = None
    max_subagents: PositiveInt = 8
    max_depth: Annotated[int, Field(ge=1, le=4)] = 1
    max_steps: PositiveInt = 100
    max_calls: PositiveInt = 200
    max_tokens: PositiveInt = 1_000_000
    max_seconds: Seconds = 3600
    undo_store_mib: PositiveInt = 2048
    undo_file_mib: PositiveInt = 256
    undo_ignored_mib: Annotated[int, Field(ge=0)] = 256
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, lt=2**16)] = 8765
    api_key: SecretStr = SecretStr("")
    allow_host: Words = ()
    allow_origin: Words = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    parallel: Annotated[int, Field(ge=1, le=64)] = 8
    queue: Annotated[int, Field(ge=0)] = 32
    log_prompts: Path | None = None
    folders: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_searched)] = ()
    console_key: SecretStr = SecretStr("")


def load(file: Path, **flags: Any) -> Settings:
    """`flags` that are None were not given. Settings that say offline make this process so."""
    stored, variables, locks = _read(file), EnvSettingsSource(Settings)(), locked()
    given = {key: value for key, value in flags.items() if value is not None}

    def source(key: str) -> str:
        if key in locks or key not in given | variables:
            return f"{key} in {LOCKED if key in locks else file}"
        return f"--{key.replace('_', '-')}" if key in given else f"INHOUSE_{key.upper()}"

    try:
        settings = Settings(**(stored | variables | given | locks))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{source(str(first['loc'][0]))} is wrong: {first['msg']}."
        raise UsageProblem(cause, "Correct it, or leave it out.") from error
    for key in given.keys() & locks.keys():
        if given[key] not in (locks[key], getattr(settings, key)):
            raise UsageProblem(f"{key} is locked by {LOCKED}.", "Leave it out, or ask your administrator.")
    if settings.offline:
        offline.impose(offline.Policy(source("offline"), settings.offline_allow))
    return settings


def sources(file: Path) -> dict[str, tuple[str, str]]:
    """Of the settings that are not left to their defaults: the kind of source that wins, and its name."""
    return (
        dict.fromkeys(_read(file), ("file", str(file)))
        | {key: ("variable", f"INHOUSE_{key.upper()}") for key in EnvSettingsSource(Settings)()}
        | dict.fromkeys(locked(), ("lock", str(LOCKED)))
    )


def require_known(key: str, place: str = "") -> None:
    if key not in Settings.model_fields:
        near = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
        remedy = f"Did you mean {near[0]}?" if near else f"The settings are: {', '.join(Settings.model_fields)}"
        raise UsageProblem(f"{key!r}{place} is not a setting.", remedy)


def mistyped_variables() -> Iterator[str]:
    """A warning about each. It is no error, since other programs' variables may begin as ours do."""
    for name in os.environ:
        key = name.lower().removeprefix("inhouse_")
        if key != name.lower() and key not in (*Settings.model_fields, "home", "config"):
            for near in difflib.get_close_matches(key, (*Settings.model_fields, "home", "config"), n=1, cutoff=0.8):
                yield f"{name} is not a setting, and has no effect. Did you mean INHOUSE_{near.upper()}?"


def locked() -> dict[str, Any]:
    """The organisation's, which nothing overrides. To lock offline is also to lock its exceptions."""
    locks = _read(LOCKED)
    return locks if locks.get("offline", False) is False else {"offline_allow": ()} | locks


def to_keep(settings: Settings) -> dict[str, Any]:
    """What a session records of them: those that are not the default, and no secret."""
    kept = settings.model_dump(
        mode="json", exclude=_secret(settings) | OF_THE_DAEMON | OF_THE_POLICY, exclude_defaults=True
    )
    return kept | ({"endpoint": re.sub("//[^/]*@", "//", settings.endpoint)} if settings.endpoint else {})


def to_show(settings: Settings) -> dict[str, Any]:
    """All of them, with "hidden" in the place of a secret."""
    hidden = {name: "hidden" if getattr(settings, name) else None for name in _secret(settings)}
    return settings.model_dump(mode="json") | to_keep(settings) | hidden


def with_kept(today: Settings, kept: Mapping[str, Any], but: Collection[str]) -> Settings:
    """A session's settings. Secrets, policy, the daemon, checkpoints' caps and llama-server's place are today's."""
    own = {*but, *_secret(today), *OF_THE_DAEMON, *OF_THE_POLICY, *locked(), *OF_THE_STORE}
    own |= {"llama_server"} if today.llama_server else set()
    if "endpoint" in but and "endpoint" not in kept:  # It will not know the local model's name.
        own.add("model")
    if to_keep(today).get("endpoint") == kept.get("endpoint"):
        own.add("endpoint")
    elif today.endpoint and "endpoint" not in own:  # The key is for another server.
        own.remove("endpoint_key")
    values = {name: kept.get(name, field.default) for name, field in Settings.model_fields.items() if name not in own}
    try:
        return Settings(**(dict(today) | values))
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise UsageProblem(f"This inhouse does not know the session's value of {name}.", "Upgrade it.") from error


def _secret(settings: Settings) -> set[str]:
    """A memory server can have a secret in any part: its command, its variables, its address or a tool's arguments."""
    return {"memory_server", "roles", *(name for name, value in settings if isinstance(value, SecretStr))}


def _read(file: Path) -> dict[str, Any]:
    try:
        stored = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise UsageProblem(f"{file} is not valid TOML: {error}.", "Correct it, and save it as UTF-8.") from error
    if stored.pop("format", 1) != 1:
        raise UsageProblem(f"{file} has a format that this inhouse does not know.", "Upgrade inhouse.")
    for key in stored:
        require_known(key, f" in {file}")
    return stored
