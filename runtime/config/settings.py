"""Settings: locks beat flags, then INHOUSE_* variables, the settings file and the defaults. See docs/reference.md."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from inhouse.agent.memory.providers.mcp_server import ServerSettings
from inhouse.agent.rules.files import is_present, reading, settings_text
from inhouse.agent.rules.network import Address, Logins, Mirrors
from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline, shipped
from inhouse.models.profile import Aid, Effort, Extra, ToolShape
from inhouse.runtime.config.paths import ORGANISATION

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
CHECKPOINT_SETTINGS = ("undo_store_mib", "undo_file_mib", "undo_ignored_mib")
DAEMON_SETTINGS = {"daemon", "idle_seconds"}
OFFLINE_SETTINGS = {"offline", "offline_allow", "mirrors"}
POLICY_SETTINGS = {"approved_models", "trail"}
RUN_LIMITS = {"max_steps", "max_calls", "max_tokens", "max_seconds"}
LIMITS = {
    *(*RUN_LIMITS, "max_subagents", "max_depth", "attempts", "slots", "context", "reply_tokens", "threads"),
    *("check_timeout", "test_budget", "parallel", "queue", "idle_seconds", "saved_prompts_mib", *CHECKPOINT_SETTINGS),
    "retention_days",
}
"""A lock on one of these is a ceiling, which a user may lower."""
LOCKED = ORGANISATION / "settings.toml"


def _listed(value: object) -> object:
    return [word for word in value.replace(",", " ").split() if word != "none"] if isinstance(value, str) else value


def _colon_separated(value: object) -> object:
    """Split a list that is written as PATH is, since a folder's name may hold spaces and commas."""
    return [name for name in value.split(":") if name] if isinstance(value, str) else value


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("it must be a full path, such as /dev/log")
    return path


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)]
Extension = Literal["instructions", "skills", "hooks", "agents"]


class Role(BaseModel):
    """The model for one role.

    Without `endpoint` it is on the run's own, if there is one. An empty one means a local engine.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = None
    endpoint: str | None = None
    endpoint_key: SecretStr | None = None


def _role(value: object) -> object:
    return {"model": value} if isinstance(value, str) else value


class Settings(BaseSettings):
    """Every setting. `python -m scripts.reference` writes the descriptions into the manual."""

    model_config = SettingsConfigDict(env_prefix="INHOUSE_", env_ignore_empty=True, frozen=True)

    model: str | None = Field(default=None, description="The model to use. By default, the best stored one that fits.")
    approved_models: Annotated[tuple[str, ...] | None, NoDecode, BeforeValidator(_listed)] = Field(
        default=None, description="The only models that may be used. By default, any."
    )
    trail: Annotated[Path, AfterValidator(_absolute)] | None = Field(
        default=None, description="The socket of syslog or journald, to which an audit trail is sent."
    )
    engine: Literal["llama-server", "vllm", "mlx", "transformers", "llama-cpp-python"] | None = Field(
        default=None, description="The engine to use. By default, the planner chooses."
    )
    context: Annotated[int, Field(ge=1024, le=2**24)] | None = Field(
        default=None, description="The context size in tokens. By default, the planner chooses."
    )
    overcommit: bool = Field(default=False, description="Download and launch a model even if it does not fit.")
    threads: Annotated[int, Field(ge=1, le=1024)] | None = Field(
        default=None, description="The engine's threads. By default one a core, or as tuned."
    )
    speculation: bool = Field(default=True, description="Use speculative decoding on llama-server.")
    sight: bool = Field(default=True, description="Let a model see images, if it can. That takes memory.")
    saved_prompts_mib: Annotated[int, Field(ge=0)] = Field(
        default=2048, description="Disk space for saved prompts. 0 saves none."
    )
    llama_server: Path | None = Field(default=None, description="The path of your own llama-server.")
    daemon: bool = Field(default=True, description="Keep models loaded between commands.")
    idle_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = Field(
        default=900, description="How long the daemon keeps an unused model."
    )
    offline: bool = Field(default=False, description="Refuse every download and every other host.")
    offline_allow: Words = Field(default=(), description="Hosts and networks that stay allowed when offline.")
    mirrors: Annotated[Mirrors | None, NoDecode, BeforeValidator(_from_json)] = Field(
        default=None, description="The package mirrors that commands install from. As a variable, it is JSON."
    )
    mirror_logins: Annotated[Logins | None, NoDecode, BeforeValidator(_from_json)] = Field(
        default=None, description="For each mirror's host, `USER:PASSWORD` or a token. As a variable, it is JSON."
    )
    endpoint: str | None = Field(default=None, description="An OpenAI-compatible server to use instead of an engine.")
    endpoint_key: SecretStr = Field(default=SecretStr(""), description="The endpoint's key.")
    attempts: PositiveInt | None = Field(
        default=None, description="How often to try a task. By default, the profile says."
    )
    aids: Annotated[frozenset[Aid] | None, NoDecode, BeforeValidator(_listed)] = Field(
        default=None, description="The aids for small models, or `none`. By default, the profile's."
    )
    think: Effort = Field(
        default="medium", description="How long the model may think. A client's request overrides it."
    )
    reply_tokens: Annotated[int, Field(ge=64)] | None = Field(
        default=None, description="The most tokens in a reply, beside its thinking. By default, the profile says."
    )
    plan: bool = Field(default=False, description="Have a plan approved before anything is changed.")
    bell_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = Field(
        default=30, description="A turn that has worked this long rings the terminal's bell when it asks or ends."
    )
    memory: bool = Field(default=True, description="Recall notes and remember runs.")
    check_timeout: Seconds = Field(default=600, description="Seconds for the check. A timeout is a failure.")
    command_timeout: Seconds = Field(
        default=120, description="Seconds for a command, unless the model asks for another time."
    )
    test_budget: Annotated[float, Field(ge=0, allow_inf_nan=False)] = Field(
        default=60, description="Seconds for the project's own tests, in a run with no check. 0 runs none."
    )
    extras: Annotated[frozenset[Extra] | None, NoDecode, BeforeValidator(_listed)] = Field(
        default=None, description="The extras for capable models, or `none`. By default, the profile's."
    )
    tool_shape: ToolShape | None = Field(
        default=None,
        description="How the tools are shown: `standard`, `minimal` or `swe-agent`. By default, the profile's.",
    )
    agent: Annotated[str, Field(pattern=r"^\w[\w-]{0,63}$")] | None = Field(
        default=None, description="A named agent whose memory is used too."
    )
    embedder: Path | None = Field(
        default=None, description="The folder of an embedder to use instead of all-MiniLM-L6-v2."
    )
    memory_review: bool = Field(default=True, description="Hold the model's notes until you approve them.")
    memory_server: Annotated[ServerSettings | None, NoDecode, BeforeValidator(_from_json)] = Field(
        default=None, description="An MCP server that stores notes. As a variable, it is JSON."
    )
    recall_floor: Annotated[float, Field(ge=0, allow_inf_nan=False)] = Field(
        default=0.32, description="The score that a note needs to be recalled."
    )
    recall_tokens: Annotated[int, Field(ge=0)] | None = Field(
        default=None, description="Tokens for recalled notes. By default, the profile says."
    )
    map_tokens: PositiveInt = Field(default=1000, description="Tokens for the map of the repository.")
    tool_tokens: Annotated[int, Field(ge=0)] = Field(
        default=250, description="Tokens for added tools. Beyond that, they are loaded on demand."
    )
    extensions: Annotated[frozenset[Extension] | None, NoDecode, BeforeValidator(_listed)] = Field(
        default=None,
        description="Which of `instructions`, `skills`, `hooks` and `agents` to read, or `none`. By default, all.",
    )
    instruction_tokens: PositiveInt | None = Field(
        default=None, description="Tokens for instructions. By default, as for one tool result."
    )
    skill_tokens: Annotated[int, Field(ge=0)] = Field(default=150, description="Tokens for the list of skills.")
    roles: Annotated[
        dict[str, Annotated[Role, BeforeValidator(_role)]] | None, NoDecode, BeforeValidator(_from_json)
    ] = Field(default=None, description="Other models for plans, summaries and sub-agents. As a variable, it is JSON.")
    slots: Annotated[int, Field(ge=1, le=64)] | None = Field(
        default=None,
        description="How many attempts or sub-agents run at once. By default 1, or 4 sub-agents at an endpoint.",
    )
    max_subagents: PositiveInt = Field(default=8, description="The most sub-agents in a run.")
    max_depth: Annotated[int, Field(ge=1, le=4)] = Field(default=1, description="How deep sub-agents may nest.")
    max_steps: PositiveInt = Field(default=500, description="The most replies in a run, over all attempts.")
    max_calls: PositiveInt = Field(default=1500, description="The most tool calls in a run.")
    max_tokens: PositiveInt = Field(
        default=5_000_000, description="The most tokens read and written in a run. Cached ones are free."
    )
    max_seconds: Seconds = Field(default=14400, description="The most seconds in a run, once the engine has started.")
    undo_store_mib: PositiveInt = Field(default=2048, description="The cap on all checkpoints together.")
    undo_file_mib: PositiveInt = Field(default=256, description="The largest file that a checkpoint copies.")
    undo_ignored_mib: Annotated[int, Field(ge=0)] = Field(
        default=256, description="How much git-ignored data a checkpoint copies."
    )
    retention_days: PositiveInt | None = Field(
        default=None, description="Delete a conversation that has not been used for this long. By default, none is."
    )
    host: str = Field(default="127.0.0.1", description="The address that the server listens on.")
    port: Annotated[int, Field(ge=0, lt=2**16)] = Field(default=8765, description="The server's port.")
    api_key: SecretStr = Field(default=SecretStr(""), description="The key that the server's clients must send.")
    allow_host: Words = Field(default=(), description="More Host headers that the server accepts.")
    allow_origin: Words = Field(default=(), description="Web origins that may call the server.")
    tls_cert: Path | None = Field(default=None, description="The server's TLS certificate.")
    tls_key: Path | None = Field(default=None, description="That certificate's private key.")
    parallel: Annotated[int, Field(ge=1, le=64)] = Field(
        default=8, description="How many requests the server runs at once."
    )
    queue: Annotated[int, Field(ge=0)] = Field(default=32, description="How many more requests may wait.")
    log_prompts: Path | None = Field(
        default=None, description="A file to which the server appends requests and replies."
    )
    folders: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_colon_separated)] = Field(
        default=(), description="Folders that the console may work in. In a variable, colons separate them."
    )
    console_key: SecretStr = Field(
        default=SecretStr(""), description="The console's key. By default, inhouse makes one."
    )


def load(file: Path, **flags: Any) -> Settings:
    """Return the settings from all sources.

    `flags` that are None were not given. Settings that say offline make this process so.
    """
    stored = _read(file)
    variables = EnvSettingsSource(Settings)()
    locks = locked()
    given = {key: value for key, value in flags.items() if value is not None}

    own = stored | variables | given

    def source(key: str) -> str:
        is_locked = key in locks and key not in LIMITS
        if is_locked or key not in given | variables:
            return f"{key} in {LOCKED if is_locked else file}"
        return f"--{key.replace('_', '-')}" if key in given else f"INHOUSE_{key.upper()}"

    try:
        settings = _with_locks(own, locks)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{source(str(first['loc'][0]))} is wrong: {first['msg']}."
        raise UsageProblem(cause, "Correct it, or leave it out.") from error
    for key in given.keys() & locks.keys():
        if given[key] not in (locks[key], getattr(settings, key)):
            raise lock_refusal(key)
    if settings.offline:
        allowed = settings.offline_allow
        if settings.mirrors and ("mirrors" in locks or "offline_allow" not in locks):  # No user may widen a lock.
            allowed += tuple(Address.of(url).host for url in settings.mirrors.urls)
        offline.impose(offline.Policy(source("offline"), allowed))
    return settings


def lock_refusal(key: str, remedy: str = "Leave it out") -> UsageProblem:
    ceiling = f" to at most {locked()[key]}" if key in LIMITS else ""
    return UsageProblem(f"{key} is locked{ceiling} by {LOCKED}.", f"{remedy}, or ask your administrator.")


def _with_locks(own: Mapping[str, Any], locks: Mapping[str, Any]) -> Settings:
    """Return the user's settings under the locks. Of a locked limit and the user's, the lower counts."""
    limits = {key: own[key] for key in LIMITS & locks.keys() if own.get(key) is not None}
    wanted = _validated(limits)
    ceilings = _validated(locks)
    lower = {key: limits[key] for key in limits if getattr(wanted, key) < getattr(ceilings, key)}
    return _validated({**own, **locks, **lower})


def _validated(values: Mapping[str, Any]) -> Settings:
    """Return the settings with just these values. Left to itself, pydantic would merge variables into a table."""
    return Settings(**{**values, "_env_prefix": "="})  # No variable's name has this sign.


def sources(file: Path) -> dict[str, tuple[str, str]]:
    """Return the kind and the name of the source that wins, for each setting that is not left to its default."""
    settings = load(file)
    locks = locked()
    ceilings = _validated(locks)
    winning = [key for key in locks if getattr(settings, key) == getattr(ceilings, key)]
    return (
        dict.fromkeys(_read(file), ("file", str(file)))
        | {key: ("variable", f"INHOUSE_{key.upper()}") for key in EnvSettingsSource(Settings)()}
        | dict.fromkeys(winning, ("lock", str(LOCKED)))
    )


def require_known(key: str, place: str = "") -> None:
    if key not in Settings.model_fields:
        near = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
        remedy = f"Did you mean {near[0]}?" if near else f"The settings are: {', '.join(Settings.model_fields)}"
        raise UsageProblem(f"{key!r}{place} is not a setting.", remedy)


def mistyped_variables() -> Iterator[str]:
    """Yield a warning for each variable that is nearly a setting.

    It is no error, since other programs' variables may begin as ours do.
    """
    for name in os.environ:
        key = name.lower().removeprefix("inhouse_")
        if key != name.lower() and key not in (*Settings.model_fields, "home", "config"):
            for near in difflib.get_close_matches(key, (*Settings.model_fields, "home", "config"), n=1, cutoff=0.8):
                yield f"{name} is not a setting, and has no effect. Did you mean INHOUSE_{near.upper()}?"


def locked(file: Path | None = None) -> dict[str, Any]:
    """Return the organisation's settings, which nothing overrides. Locking offline also locks its exceptions.

    Raise a Problem if they cannot be read or are wrong, since going on without them would lift them.
    """
    file = file or LOCKED
    if not is_present(file):
        return {}
    with reading(file, f"{shipped.MANUAL}/fleet.md describes it."):
        locks = _parsed(settings_text(file), file)
        _validated(locks)
    return locks if locks.get("offline", False) is False else {"offline_allow": ()} | locks


def shown_locks(file: Path) -> dict[str, Any]:
    """Return the locks in a file, without their secrets."""
    locks = locked(file)
    return {key: value for key, value in to_show(_validated(locks)).items() if key in locks}


def to_keep(settings: Settings) -> dict[str, Any]:
    """Return the settings that a session records: those that are not the default, and no secret."""
    left_out = _secret(settings) | DAEMON_SETTINGS | OFFLINE_SETTINGS | POLICY_SETTINGS
    kept = settings.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    if settings.endpoint:
        kept["endpoint"] = re.sub("//[^/]*@", "//", settings.endpoint)
    return kept


def to_show(settings: Settings) -> dict[str, Any]:
    """Return all settings, with "hidden" in the place of a secret."""
    hidden = {name: "hidden" if getattr(settings, name) else None for name in _secret(settings)}
    return settings.model_dump(mode="json") | to_keep(settings) | hidden


def with_kept(today: Settings, kept: Mapping[str, Any], but: Collection[str]) -> Settings:
    """Return the settings to resume a session with.

    Secrets, the offline policy, the daemon, retention, checkpoints' caps and llama-server's path are today's.
    """
    own = {*but, *_secret(today), *DAEMON_SETTINGS, *OFFLINE_SETTINGS, *POLICY_SETTINGS, *CHECKPOINT_SETTINGS}
    locks = locked()
    own |= {"retention_days", *locks.keys() - (LIMITS & kept.keys())}
    if today.llama_server:
        own.add("llama_server")
    if "endpoint" in but and "endpoint" not in kept:  # It will not know the local model's name.
        own.add("model")
    if to_keep(today).get("endpoint") == kept.get("endpoint"):
        own.add("endpoint")
    elif today.endpoint and "endpoint" not in own:  # The key is for another server.
        own.remove("endpoint_key")
    values = {name: kept.get(name, field.default) for name, field in Settings.model_fields.items() if name not in own}
    try:
        return _with_locks(dict(today) | values, locks)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise UsageProblem(f"This inhouse does not know the session's value of {name}.", "Upgrade it.") from error


def _secret(settings: Settings) -> set[str]:
    """Return the names of the settings that may hold a secret.

    A memory server can have one in any part: its command, its variables, its address or a tool's arguments.
    """
    keys = (name for name, value in settings if isinstance(value, SecretStr))
    return {"memory_server", "roles", "mirror_logins", *keys}


def _read(file: Path) -> dict[str, Any]:
    try:
        return _parsed(file.read_text(encoding="utf-8-sig"), file)
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise UsageProblem(f"{file} is not valid TOML: {error}.", "Correct it, and save it as UTF-8.") from error


def _parsed(text: str, file: Path) -> dict[str, Any]:
    stored = tomllib.loads(text)
    if stored.pop("format", 1) != 1:
        raise UsageProblem(f"{file} has a format that this inhouse does not know.", "Upgrade inhouse.")
    for key in stored:
        require_known(key, f" in {file}")
    return stored
