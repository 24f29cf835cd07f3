"""Recognising the commands with which a model looks around, so that a question costs no run of a type checker.

Nothing else rests on this. If such a command does change a file, that change gets no type check.
"""

from inhouse.agent.rules.shell import parse

READERS = {
    *("awk", "cat", "cd", "cut", "date", "df", "diff", "du", "echo", "file", "find", "git", "grep", "head", "jq", "ls"),
    *("nl", "printf", "ps", "pwd", "rg", "sed", "sort", "stat", "tail", "tr", "tree", "true", "uniq", "wc", "which"),
}
READING_GIT = {"blame", "branch", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"}
WRITING_OPTIONS = {"sed": ("-i", "-Ei", "-ri", "--in-place"), "find": ("-delete", "-exec"), "awk": ("-i",)}


def only_reads(line: str) -> bool:
    script = parse(line)
    for program, *arguments in filter(None, script.commands):
        if program not in READERS or (program == "git" and READING_GIT.isdisjoint(arguments[:2])):
            return False
        if any(word.startswith(WRITING_OPTIONS.get(program, ())) for word in filter(None, arguments)):
            return False
    return set(script.written) <= {"/dev/null"}
