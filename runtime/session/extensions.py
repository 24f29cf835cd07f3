"""Loading the user's instructions, skills, hooks and sub-agents. The files are read anew for each turn."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.delegation import subagents
from inhouse.agent.delegation.script import script
from inhouse.agent.delegation.task import Delegator
from inhouse.agent.extensions import slash
from inhouse.agent.extensions.documents import Definition, DocumentReader, Warn
from inhouse.agent.extensions.hooks.runner import Hooks
from inhouse.agent.extensions.instructions import Instructions, format_instructions, imposed_instructions
from inhouse.agent.extensions.skills import Skills, safe_to_show
from inhouse.agent.model import Actor
from inhouse.agent.rules import tool_names
from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Permissions, SandboxSettings
from inhouse.agent.text.clipping import BYTES_PER_TOKEN, clip
from inhouse.agent.tools import builtin
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks
from inhouse.agent.workspace.worktrees import Worktrees
from inhouse.models.profile import Aid, Extra
from inhouse.runtime.config.paths import ORGANISATION, Paths
from inhouse.runtime.config.rules import project_at, workspace_here
from inhouse.runtime.config.settings import Extension, Settings
from inhouse.runtime.session import extension_files, init_command, roles
from inhouse.runtime.session.session import Session


@dataclass(frozen=True)
class LoadedExtensions:
    """What the user's and the project's files add to one run."""

    instructions: str
    folder_instructions: Instructions | None
    background: tuple[str, ...]
    tools: Sequence[ToolDefinition]
    hooks: Hooks
    files: tuple[str, ...]
    """The instruction and skill files that the prompt has."""
    worktrees: Worktrees


@dataclass
class ExtensionLoader:
    folder: Path
    paths: Paths
    settings: Settings
    tell: Warn
    _told: set[str] = field(default_factory=set)

    def commands(self) -> list[slash.Command]:
        skills = self._skills(self._reader(workspace_here(self.paths, self.folder)))

        async def expand(skill: Definition, arguments: str) -> str:
            return skills.as_task(skill, arguments)

        found = [
            slash.Command(
                each.name, each.about, str(each.fields.get("argument-hint", "")), functools.partial(expand, each)
            )
            for each in skills.for_the_user
        ]
        init = init_command.command(self.folder, self.paths)
        return found if any(each.name == init.name for each in found) else [init, *found]

    def grants(self) -> list[Source]:
        """Let commands read and run the files of the user's own skills."""
        reader = self._reader(workspace_here(self.paths, self.folder))
        folders = tuple(map(str, safe_to_show(self._skills(reader))))
        permissions = Permissions(sandbox=SandboxSettings(read=folders))
        return [Source(Level.DEFAULT, "your skills", permissions, reader.top)] if folders else []

    def load(
        self, task: str, typed: str, workspace: Workspace, turn: Session, main: Actor, role_actors: Mapping[str, Actor]
    ) -> LoadedExtensions:
        """Read the files for one run. `typed` is the task before a command in it was expanded."""
        reader = self._reader(workspace)
        tokens = self.settings.instruction_tokens
        room = tokens * BYTES_PER_TOKEN if tokens else main.result_characters
        instructions = Instructions(reader, extension_files.own_instructions(self.paths), room)
        texts = imposed_instructions(reader) | (instructions.initial() if self._has("instructions") else {})
        files = list(texts)

        skills = self._skills(reader)
        skill_tools = []
        background = []
        if Aid.BRIEF in main.profile.aids:  # Such a model would not ask for a skill, and one more tool confuses it.
            skill = skills.named_in(typed) if task == typed else None
            if skill:
                background.append(clip(skills.text(skill), main.result_characters))
                files.append(reader.title(skill.file))
        elif skills.for_the_model:
            skill_tool = skills.tool(self.settings.skill_tokens)
            skill_tools.append(skill_tool)
            if suggestion := skills.suggestion(task, skill_tool.schema.description):
                background.append(suggestion)

        delegator = self._delegator(reader, turn, main, role_actors)
        delegating = {Extra.SCRIPT: script, Extra.TASK: delegator.tool}
        hooks = extension_files.hooks(self.folder, self.paths, self._warn, only_imposed=not self._has("hooks"))
        return LoadedExtensions(
            instructions=format_instructions(texts),
            folder_instructions=instructions if self._has("instructions") else None,
            background=tuple(background),
            tools=[tool for extra, tool in delegating.items() if extra in main.profile.extras] + skill_tools,
            hooks=Hooks(hooks, {"session_id": turn.name, "transcript_path": str(turn.log)}),
            files=tuple(files),
            worktrees=delegator.worktrees,
        )

    def warn_of_mistakes(self, workspace: Workspace, hooks: Hooks, tools: Collection[str]) -> None:
        """Name the rules that are not understood, and the rules and hooks for a tool that this run does not have."""
        policy = workspace.policy
        for warning in policy.warnings:
            self._warn(warning)
        named = {name: "A hook's matcher" for hook in hooks.every for name in hook.matcher.tools}
        for source in policy.sources:
            for number, rule in enumerate(source.permissions.rule, 1):
                if not source.only_tightens:  # Claude Code has many tools that inhouse lacks.
                    named |= dict.fromkeys(rule.tool, f"Rule {number} of {source.name}")
        for name, owner in named.items():
            if tool_names.is_unknown(name, [*builtin.TOOLS, *tools]):
                self._warn(f"{owner} names the tool {name}, but this run has none of that name.")

    def _delegator(
        self, reader: DocumentReader, turn: Session, main: Actor, role_actors: Mapping[str, Actor]
    ) -> Delegator:
        """Load the sub-agents. A file names a role, never a model, so a repository's can start no download."""
        is_read = self._has("agents") and Extra.TASK in main.profile.extras
        own = extension_files.agents(reader, self.paths if is_read else None)
        taken = {each.name.lower() for each in own}
        for name in role_actors.keys() - {*roles.BUILT_IN, *(str(each.fields.get("model")) for each in own)}:
            self._warn(f"The role {name} is not {', '.join(roles.BUILT_IN)} or a sub-agent's model, so it is not used.")

        def actor_for(definition: Definition) -> Actor:
            role = str(definition.fields.get("model"))
            if role == "inherit":
                return main
            return role_actors.get(role) or role_actors.get(roles.SUBAGENT) or main

        top = reader.top if os.path.exists(reader.top / ".git") else None
        worktrees = Worktrees(self.paths.subagent_worktrees, Locks(self.paths.locks), turn.name, top)
        definitions = [*(each for each in subagents.BUILT_IN if each.name not in taken), *own]
        settings = self.settings
        return Delegator(
            definitions, actor_for, worktrees, settings.tool_tokens, settings.max_subagents, settings.max_depth
        )

    def _reader(self, workspace: Workspace) -> DocumentReader:
        return DocumentReader(workspace, project_at(workspace.root), self._warn, ORGANISATION)

    def _skills(self, reader: DocumentReader) -> Skills:
        return Skills(reader, extension_files.skills(reader, self.paths if self._has("skills") else None))

    def _has(self, extension: Extension) -> bool:
        return self.settings.extensions is None or extension in self.settings.extensions

    def _warn(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.tell(text)
