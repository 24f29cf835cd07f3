"""Sentences of a task in which the user asks for something to be remembered. No model has to take part in that."""

import re

from inhouse.agent.text.quoting import outside_code_blocks

STATEMENT = re.compile(
    r"""(?ix) (?: ^ | (?<=[.!?]\s) | (?<=\n) ) (?: (?:please|also|and),?[ ] )*
    (?: remember (?: [ ]this | [ ]for[ ](?:later|next[ ]time|the[ ]future) )? (?: [ ]that\b | [:,] )
      | remember (?= [ ](?:we|i)\b | [ ](?:the|our|my) (?:[ ][\w'-]+){1,3} [ ](?:is|are)\b )
      | for[ ](?:future[ ]reference|next[ ]time) [:,] )
    \s* ( [^\n]{1,2000}? (?: (?<!\be\.g) (?<!\bi\.e) [.!?] (?=\s|\Z) | (?=\n|\Z) ) )"""
)


def split(task: str) -> tuple[list[str], str]:
    """Return the facts to remember, and what is left of the task. Code blocks are not searched."""
    facts: list[str] = []

    def take(found: re.Match[str]) -> str:
        fact = found[1].strip()
        if fact.endswith(("?", ":")) or len(fact.split()) < 2:
            return found[0]
        first = fact.split()[0]
        if first in ("the", "our", "my", "we", "this"):
            fact = fact[0].upper() + fact[1:]
        facts.append(fact)
        return ""

    rest = outside_code_blocks(task.strip(), lambda part: STATEMENT.sub(take, part))
    return facts, rest.strip()
