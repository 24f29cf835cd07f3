"""Having the model write the message of a commit."""

import re
from collections.abc import Sequence
from contextlib import aclosing

from inhouse.agent.model import Actor
from inhouse.agent.text.clipping import clip
from inhouse.agent.text.quoting import fenced
from inhouse.agent.workspace.git.commit_message import subject_of
from inhouse.serving.chat import Message, Reply, Request

PROMPT = """What was asked for:
{tasks}

The subjects of the latest commits:
{subjects}

The changes:
{changes}

Write the commit message for these changes. Begin with a subject of at most 72 characters, in the style of the latest \
commits. If that does not say it all, add a blank line and a few lines on what changed and why. Claim only what the \
changes show. Reply with the message alone."""
MESSAGE_TOKENS = 400
FENCE = re.compile(r"(?s)```\w*\n(.*)\n```")


async def message(actor: Actor, tasks: Sequence[str], subjects: str, files: Sequence[str], patch: str) -> str:
    """Return the model's message, or the first task's first line if it writes none."""
    room = actor.result_characters
    prompt = PROMPT.format(
        tasks=fenced(clip("\n".join(tasks), room // 4)),
        subjects=fenced(clip(subjects, room // 8)),
        changes=fenced(clip("\n".join([*files, "", patch]), room)),
    )
    request = Request(
        (Message("user", prompt),), sampling=actor.profile.sampling, max_tokens=MESSAGE_TOKENS, effort="none"
    )
    async with aclosing(actor.model.reply(request)) as stream:
        text = "".join([item.message.text async for item in stream if isinstance(item, Reply)]).strip()
    if block := FENCE.fullmatch(text):
        text = block[1]
    # What the user cannot see in the message, they cannot agree to.
    text = "".join(character for character in text if character.isprintable() or character == "\n")
    return text.strip() or subject_of(tasks[0])
