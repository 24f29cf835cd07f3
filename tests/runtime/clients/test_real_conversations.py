"""Real agents in long conversations on the scripted engine. Run: make test-clients"""

import random

import pytest

from tests.runtime.clients.conversation import Conversation, StreamedConversation
from tests.runtime.clients.real_clients import AGENTS, IDLE_SECONDS, set_up
from tests.scripted import Scripted
from tests.scripted_models import write_capable_model

CONTEXT = 131_072
LONGEST_REPLY = 30_000
FULL = 120_000
"""Every client compacts at this many tokens, and none does at LONGEST_REPLY fewer."""
SUMMARY = "<summary><state_snapshot>The motor is twice as fast.</state_snapshot></summary>"
"""The tags are those that Claude Code and Qwen Code ask for."""
pytestmark = [pytest.mark.clients, pytest.mark.settings(context=CONTEXT, api_key="open-sesame")]


@pytest.fixture(autouse=True)
def long_context(inhouse):
    write_capable_model(inhouse.model, CONTEXT)


def thinking(text):
    return f"<think>\nLet me see.\n</think>\n\n{text}"


def filling(client, tokens):
    """Return steps that take about this many tokens. None repeats itself, or it would pass for a model in a loop."""
    numbers = random.Random(0)
    sizes = [tokens % LONGEST_REPLY, *[LONGEST_REPLY] * (tokens // LONGEST_REPLY)]
    texts = (" ".join(f"{numbers.getrandbits(36):09x}" for _ in range(size // 10 - 50)) for size in sizes)
    return [f"Step {step}: {text}.\n{client.run(f'echo {step}')}" for step, text in enumerate(texts)]


@pytest.mark.parametrize("client", AGENTS, ids=lambda client: client.name)
def test_the_prompt_only_grows_through_a_working_day_except_at_a_compaction(inhouse, client):
    set_up(inhouse, client.files, client.variables)
    motor = inhouse.project / "motor.py"
    talk = (Conversation if client.later else StreamedConversation)(inhouse, client)

    line = f"speed = 2  # Gears: {list(range(200))}"  # A call of this length is streamed while it is written.
    edit = map(thinking, client.edit(motor, "speed = 1", line))
    failing = client.run("echo stalled-$((6 * 7)); exit 3")
    prompts = talk.turn("Double the speed.", *edit, failing, thinking("It stalls."))
    assert motor.read_text() == f"{line}\n"
    assert "stalled-42" in prompts[-1]

    before, after = talk.turn("Look at this.", client.read(inhouse.project / "picture.png"), "I cannot see it.")
    assert "image" in after.removeprefix(before).partition("</tool_call>")[2]

    talk.turn("Take your time.", Scripted(thinking("That took long."), silence=IDLE_SECONDS + 10))
    talk.turn_with_restart("Go on.", "I am back.")

    steps = filling(client, FULL - len(talk.exchanges[-1][0]))
    compaction = len(talk.exchanges) + len(steps)
    prompts = talk.turn("Tell me everything.", *steps, SUMMARY, "That is all.")
    assert "The motor is twice as fast." in prompts[-1]
    assert "stalled-42" not in prompts[-1]
    talk.turn("Thank you.", "You are welcome.")

    asked_and_summarised = (compaction, compaction + 1)
    assert {number: change for number, change in talk.breaks().items() if number not in asked_and_summarised} == {}


def test_claude_code_goes_on_after_the_user_has_attached_an_image(inhouse):
    claude = AGENTS[0]
    set_up(inhouse, claude.files, claude.variables)
    talk = Conversation(inhouse, claude)
    talk.turn("Look at @picture.png", "I cannot see it.")
    talk.turn("Never mind.", "All right.")


def test_aider_edits_a_file_through_a_server_that_launch_starts(inhouse, silent_port):
    set_up(inhouse, {}, {})
    launch = "launch", "aider", "--port", str(silent_port), "--no-network", "--"
    replies = [thinking("motor.py\n```\nspeed = 2\n```\n"), "Double the speed"]
    run = inhouse(*launch, "--yes-always", "--message", "Double the speed.", "motor.py", replies=replies)
    assert run.status == 0, run.out + run.err
    assert (inhouse.project / "motor.py").read_text() == "speed = 2\n"
    assert "speed = 1" in run.prompts[0]
