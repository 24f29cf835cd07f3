"""What the real repository may get of an unfinished merge, rebase or cherry-pick, which git later acts on."""

import re

from inhouse.agent.workspace.git.state import FILES

IDS = r"([0-9a-f]{40,64}\s)+"
TEXT = r"(?s:.*)"
ALLOWED = {
    "MERGE_HEAD|MERGE_AUTOSTASH|sequencer/head": IDS,
    "sequencer/abort-safety|rebase-merge/(onto|orig-head|amend|autostash|squash-onto|stopped-sha)": f"{IDS}|\n?",
    "rebase-merge/rewritten-(list|pending)": IDS,
    "rebase-merge/head-name": r"(refs/heads/\S+|detached HEAD)\n",
    "rebase-merge/(msgnum|end)": r"\d+\n",
    "MERGE_MSG|SQUASH_MSG|MERGE_MODE|rebase-merge/(message|message-squash|message-fixup|author-script)": TEXT,
    "rebase-merge/current-fixups": r"((fixup|squash) [0-9a-f]+\n?)*",
    "rebase-merge/(interactive|quiet|verbose|signoff|(drop|keep)_redundant_commits|no-reschedule-failed-exec)": TEXT,
    # Any other strategy is the name of a program.
    "rebase-merge/strategy": r"(ort|recursive)\n",
    "rebase-merge/strategy_opts": r"""[ '"-]*(ours|theirs)['"]?\n""",
    "sequencer/opts": r"(\[options\]\n|\t[a-z-]+ = (true|false|\d+)\n|\tstrategy-option = (ours|theirs)\n)*",
}
"""The contents that are allowed, by the files' names. Both are patterns."""
TODO_LISTS = ("sequencer/todo", "rebase-merge/git-rebase-todo", "rebase-merge/done")
COMMIT_STEP = re.compile(r"(?:[presfd]|pick|reword|edit|squash|fixup|drop|revert)(?: -[cC])? ([0-9a-f]{4,64})(?: .*)?")


def checked(name: str, text: str) -> str | None:
    """Return a file's text as the real repository may have it, or None if it has to stay in the sandbox."""
    name = name.removeprefix(FILES)
    if name in TODO_LISTS:
        steps = (line for line in text.split("\n") if line.strip() and not line.startswith("#"))
        return "".join(f"{step}\n" if _is_harmless(step) else "break\n" for step in steps)
    for names, content in ALLOWED.items():
        if re.fullmatch(names, name) and re.fullmatch(content, text):
            return text
    return None


def commits_named(name: str, text: str) -> list[str]:
    """Return the commits whose files git may check out because a checked file names them."""
    if name.removeprefix(FILES) in TODO_LISTS:
        return [step[1] for line in text.split("\n") if (step := COMMIT_STEP.fullmatch(line))]
    return text.split() if re.fullmatch(IDS, text) else []


def _is_harmless(step: str) -> bool:
    """Return whether a step of a todo list only takes a commit. In the place of another, such as exec, git stops."""
    return step == "noop" or bool(COMMIT_STEP.fullmatch(step))
