"""The slash commands of an editor's conversation, and the settings of its next turn, which some of them change."""

from dataclasses import dataclass

from inhouse.agent.text.quoting import fenced
from inhouse.models.profile import Effort
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import commands, committing, rewinding, undoing
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.hosting import HostedConversation
from inhouse.runtime.session.masked_diff import masked_diff

COMMANDS = {
    "check": "Set the command that must pass before a task is done. Without one, clear it",
    "think": "Show or set how long the model may think",
    "diff": "Show the latest turn's changes, or those of all turns",
    "commit": committing.ABOUT,
    "rewind": "List the turns, or go back to before one",
    "fork": "Go on in a copy of this conversation",
    **commands.COMMANDS,
}
HINTS = {
    "check": "a command",
    "think": " | ".join(commands.EFFORTS),
    "diff": "all",
    "commit": "your own message",
    "jobs": "open N [PORT] | stop N",
    "add-dir": "a folder",
    "rewind": "N [files | conversation]",
}
LISTED_APART = "From your next message on, the editor's history lists it apart from the original, which stays whole."


@dataclass
class SlashCommands:
    paths: Paths
    hosted: HostedConversation
    branch: Branch
    """After /rewind or /fork, this is another conversation than the one that the editor has opened."""
    check: str | None
    effort: Effort

    def run(self, name: str, rest: str) -> str:
        """Carry out one of COMMANDS, and return what to tell the user, as Markdown. This blocks."""
        self.branch = self.branch.refreshed(self.paths)
        self.hosted.jobs.record_writes()
        if name == "diff":
            return self._diff(rest)
        if name == "check":
            self.check = rest or None
            said = f"A task is now done only when this passes: {rest}" if rest else "There is no check now."
        elif name == "think":
            self.effort, said = commands.think(rest, self.effort)
        elif name == "rewind":
            said = self._rewind(rest)
        elif name == "fork":
            self.go_on_in(rewinding.fork(self.branch))
            said = f"{rewinding.FORKED}\n{LISTED_APART}"
        else:
            said = commands.run(name, rest, self.paths, self.branch.turns, self.hosted.conversation)
        return fenced(said)

    def go_on_in(self, branch: Branch) -> None:
        self.branch = branch
        self.hosted.go_on_in(branch)

    def _diff(self, which: str) -> str:
        notes = list[str]()
        newest = self.branch.newest
        if not (found := undoing.asked_diff(self.paths, self.branch, notes.append, which)) or not newest:
            return fenced(undoing.NO_CHANGES)
        patch, left_out = masked_diff(self.paths, newest, found)
        remarks = "\n".join([*notes, *left_out])
        return "\n\n".join(filter(None, [patch and fenced(patch, "diff"), remarks and fenced(remarks)]))

    def _rewind(self, words: str) -> str:
        if not words:
            rows = [f"{number:>2}  {task}" for number, task in rewinding.numbered(self.branch.turns).items()]
            return "\n".join([*rows, rewinding.USAGE if rows else rewinding.NO_TURN])
        notes = list[str]()
        done = rewinding.rewind_as_typed(self.paths, self.branch, notes.append, words)
        lines = [*notes, *done.undone.lines]
        if done.fork:
            self.go_on_in(done.fork)
            lines += [rewinding.position(done.fork), LISTED_APART, "", "Your message was:", done.task]
        return "\n".join(lines)
