"""Giving a turn the user's instructions, skills, hooks, sub-agents and roles. The files are read anew for each."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from inhouse.agent.delegation import script, subagents
from inhouse.agent.delegation.task import Team
from inhouse.agent.delegation.worktrees import SubagentWorktrees
from inhouse.agent.extensions import slash
from inhouse.agent.extensions.documents import Definition, DocumentReader, Warn
from inhouse.agent.extensions.hooks.files import Hook
from inhouse.agent.extensions.hooks.runner import Hooks
from inhouse.agent.extensions.instructions import Instructions, format_instructions
from inhouse.agent.extensions.loaded import Extensions, Nester
from inhouse.agent.extensions.skills import Skills, safe_to_show
from inhouse.agent.model import Actor
from inhouse.agent.rules import tool_names
from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Permissions, SandboxSettings
from inhouse.agent.task import TaskSpec
from inhouse.agent.text.clipping import BYTES_PER_TOKEN, clip
from inhouse.agent.tools import TASK
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks
from inhouse.models.profile import Aid, Extra
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import project_at, workspace_here
from inhouse.runtime.config.settings import Extension, Settings
from inhouse.runtime.session import extension_files, roles
from inhouse.runtime.session.session import Session


class Extended(NamedTuple):
    job: TaskSpec
    bench: ToolContext
    kit: Extensions
    given: tuple[str, ...]
    """The files that the job's prompt has."""


@dataclass
class Extending:
    folder: Path
    paths: Paths
    settings: Settings
    tell: Warn
    _told: set[str] = field(default_factory=set)

    def commands(self) -> list[slash.Command]:
        skills = self._skills(self._library(workspace_here(self.paths, self.folder)))

        async def expand(skill: Definition, arguments: str) -> str:
            return skills.as_task(skill, arguments)

        return [
            slash.Command(
                each.name, each.about, str(each.fields.get("argument-hint", "")), functools.partial(expand, each)
            )
            for each in skills.for_the_user
        ]

    def grants(self) -> list[Source]:
        """Let commands read and run the files of the user's own skills."""
        library = self._library(workspace_here(self.paths, self.folder))
        folders = tuple(map(str, safe_to_show(self._skills(library))))
        permissions = Permissions(sandbox=SandboxSettings(read=folders))
        return [Source(Level.DEFAULT, "your skills", permissions, library.top)] if folders else []

    def equip(
        self, job: TaskSpec, typed: str, bench: ToolContext, turn: Session, main: Actor, cast: Mapping[str, Actor]
    ) -> Extended:
        """`typed` is the task before a command in it was expanded."""
        library = self._library(bench.workspace)
        tokens = self.settings.instruction_tokens
        room = tokens * BYTES_PER_TOKEN if tokens else main.result_characters
        instructions = Instructions(library, extension_files.own_instructions(self.paths), room)
        texts = instructions.initial() if self._has("instructions") else {}
        job, given = replace(job, instructions=format_instructions(texts)), list(texts)
        skills = self._skills(library)
        if Aid.BRIEF in job.profile.aids:  # Such a model would not ask for a skill, and one more tool confuses it.
            if job.task == typed and (skill := skills.named_in(typed)):
                job = replace(job, background=(clip(skills.text(skill), bench.result_characters),))
                given.append(library.title(skill.file))
        elif skills.for_the_model:
            plugin = skills.plugin(self.settings.skill_tokens)
            bench = replace(bench, plugins={plugin.tool.name: plugin, **bench.plugins})
            job = replace(job, background=tuple(filter(None, [skills.suggestion(job.task, plugin.tool.description)])))
        nesters = dict[str, Nester]()
        if Extra.SCRIPT in job.profile.extras and script.TOOL.name not in bench.plugins:
            job, nesters[script.TOOL.name] = replace(job, tools=(*job.tools, script.TOOL)), script.script
        team = self._team(library, turn, main, cast)
        if Extra.TASK in job.profile.extras and TASK not in bench.plugins:
            job, nesters[TASK] = replace(job, tools=(*job.tools, subagents.tool_for(team.definitions))), team
        hooks = extension_files.hooks(self.folder, self.paths, self._warn, only_imposed=not self._has("hooks"))
        self._warn_of_slips(bench, hooks)
        facts = {"session_id": turn.name, "transcript_path": str(turn.log)}
        nested = instructions if self._has("instructions") else None
        kit = Extensions(nested, Hooks(hooks, facts), nesters, cast.get(roles.PLAN), cast.get(roles.SUMMARY))
        return Extended(job, bench, kit, tuple(given))

    def _warn_of_slips(self, bench: ToolContext, hooks: Sequence[Hook]) -> None:
        """Name the rules that are not understood, and the rules and hooks for a tool that this run does not have."""
        policy = bench.workspace.policy
        for warning in policy.warnings:
            self._warn(warning)
        named = {name: "A hook's matcher" for hook in hooks for name in hook.matcher.tools}
        for source in policy.sources:
            for number, rule in enumerate(source.permissions.rule, 1):
                if not source.only_tightens:  # Claude Code has many tools that inhouse lacks.
                    named |= dict.fromkeys(rule.tool, f"Rule {number} of {source.name}")
        for name, owner in named.items():
            if tool_names.is_unknown(name, bench.plugins):
                self._warn(f"{owner} names the tool {name}, but this run has none of that name.")

    def _team(self, library: DocumentReader, turn: Session, main: Actor, cast: Mapping[str, Actor]) -> Team:
        """A file names a role, never a model or an endpoint, so a repository's can start no download."""
        is_read = self._has("agents") and Extra.TASK in main.profile.extras
        own = library.definitions(extension_files.agents(library, self.paths), "sub-agent") if is_read else []
        taken = {each.name.lower() for each in own}
        for name in cast.keys() - {*roles.BUILT_IN, *(str(each.fields.get("model")) for each in own)}:
            self._warn(f"The role {name} is not {', '.join(roles.BUILT_IN)} or a sub-agent's model, so it is not used.")

        def actor_for(definition: Definition) -> Actor:
            role = str(definition.fields.get("model"))
            return main if role == "inherit" else cast.get(role) or cast.get(roles.SUBAGENT) or main

        top = library.top if os.path.exists(library.top / ".git") else None
        nursery = SubagentWorktrees(self.paths.subagent_worktrees, Locks(self.paths.locks), turn.name, top)
        definitions = [*(each for each in subagents.BUILT_IN if each.name not in taken), *own]
        settings = self.settings
        return Team(definitions, actor_for, nursery, settings.tool_tokens, settings.max_subagents, settings.max_depth)

    def _library(self, workspace: Workspace) -> DocumentReader:
        return DocumentReader(workspace, project_at(workspace.root), self._warn)

    def _skills(self, library: DocumentReader) -> Skills:
        files = extension_files.skills(library, self.paths) if self._has("skills") else {}
        return Skills(library, library.definitions(files, "skill"))

    def _has(self, extension: Extension) -> bool:
        return self.settings.extensions is None or extension in self.settings.extensions

    def _warn(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.tell(text)
