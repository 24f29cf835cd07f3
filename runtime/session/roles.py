"""The models that the settings give to planning, summarising and sub-agents."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from inhouse.agent.model import Actor
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.settings import Role, Settings, lock_refusal, locked
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.backends import Backend, Opener
from inhouse.runtime.provisioning.provisioner import Provisioner

PLAN = "plan"
SUMMARY = "summary"
SUBAGENT = "subagent"
BUILT_IN = (PLAN, SUMMARY, SUBAGENT)


class Roles:
    def __init__(self, provisioner: Provisioner, shared_pool: SharedPool | None = None) -> None:
        self._provisioner = provisioner
        self._actors = dict[str, Actor]()
        self.models = dict[str, str]()
        """The name of the model of each role that has been opened."""
        own = provisioner.settings
        self._settings = {name: _settings_of(name, role, own) for name, role in (own.roles or {}).items()}
        has_local = any(settings.endpoint is None for settings in self._settings.values())
        self.pool = shared_pool or (backends.pool_for(provisioner) if has_local else None)
        """The pool of all the run's local models, if they share one."""
        self._openers = dict[str, Opener]()

    def fetch(self) -> None:
        """Fetch what is missing, and block meanwhile. An engine starts when its role is first needed."""
        for name, settings in self._settings.items():
            if settings.endpoint is not None:
                self._openers[name] = backends.remote(settings.endpoint, settings, self._provisioner.progress)
            else:
                provisioner = replace(self._provisioner, settings=settings)
                choice = provisioner.choose(settings.model)
                provisioner.announce(choice, ask=False)
                self._openers[name] = backends.local(choice, provisioner, settings.slots or 1, self.pool)

    async def actors(self, stack: contextlib.AsyncExitStack) -> Mapping[str, Actor]:
        for name in [name for name in self._settings if name not in self._actors]:
            if name not in self._openers:  # It failed in an earlier turn.
                self.fetch()
            backend = await stack.enter_async_context(self._openers.pop(name))
            self._actors[name] = actor_of(backend, self._settings[name])
            self.models[name] = backend.name
        return self._actors


def actor_of(backend: Backend, settings: Settings) -> Actor:
    profile = backend.profile if settings.extras is None else replace(backend.profile, extras=settings.extras)
    profile = replace(profile, effort=settings.think)  # It can change between turns, while the backend stays.
    return Actor(backend.model, profile, lambda: backend.slots(settings.slots))


def _settings_of(name: str, role: Role, own: Settings) -> Settings:
    """Return the run's settings with the role's model and endpoint. The run's key goes to no other server."""
    endpoint = own.endpoint if role.endpoint is None else role.endpoint or None
    if not (role.model or role.endpoint):
        raise UsageProblem(f"The role {name} has neither a model nor an endpoint.", "Give it one, or leave it out.")
    for key, value in {"endpoint": endpoint, "model": role.model}.items():
        if key in locked() and "roles" not in locked() and value != getattr(own, key):
            raise lock_refusal(key, f"Leave out the role {name}")
    usual_key = own.endpoint_key if endpoint == own.endpoint else Settings.model_fields["endpoint_key"].default
    changes: dict[str, object] = {"model": role.model, "endpoint": endpoint}
    if endpoint and endpoint != own.endpoint:  # The run's size says nothing of another server's.
        changes["context"] = None
    return own.model_copy(update=changes | {"endpoint_key": role.endpoint_key or usual_key})
