from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.events import RunStarted
from inhouse.agent.extensions.documents import Unusable, parse
from tests.scripted import call


def skill(about, body="Body.", more=""):
    return f"---\ndescription: {about}\n{more}---\n{body}\n"


def test_among_fifty_the_right_one_is_found_and_its_files_run_with_the_cache_intact(say, put):
    put({f".claude/skills/chore-{n}/SKILL.md": skill(f"Chore number {n}.") for n in range(49)})
    put({"~/.agents/skills/zip/SKILL.md": skill("Use when: packing an archive", "Run ${CLAUDE_SKILL_DIR}/go.sh")})
    put({"~/.agents/skills/zip/go.sh": "echo packed", "~/.agents/other": "", "~/.agents/skills/zip/more.md": "More."})
    lookups = [call("skill", name=name) for name in ("archive", "zip", "zip/more.md", "zip/../../other")]
    run = say("Go", *lookups, call("bash", command="sh ~/.agents/skills/zip/go.sh; ls ~/.agents"), "Done.")
    found, body, more, outside, ran = run.outputs
    assert "zip" not in run.prompts[0] and "- zip: Use when: packing an archive" in found and "chore" not in found
    assert body.startswith("Run /") and more == "More." and "leads out" in outside
    assert ran.startswith("packed\nskills\n[The sandbox does not show") and "other" not in ran
    assert all(later.startswith(earlier) for earlier, later in zip(run.prompts, run.prompts[1:], strict=False))
    assert "- zip: Use when: packing an archive" in say("Pack the archive", "No.").prompts[0]


def test_a_skill_is_a_command_and_a_broken_one_is_named_once(say, put):
    put(
        {
            ".agents/skills/ship/SKILL.md": skill(
                "Ships.", "Ship $ARGUMENTS[1] ($ARGUMENTS), $1.", "disable-model-invocation: true\n"
            )
        }
    )
    put({".agents/skills/bad/SKILL.md": "---\nname: [\n---\n", "~/.claude/skills/ship/SKILL.md": skill("Shadowed.")})
    put({"~/.claude/skills/keyed/SKILL.md": skill("Has a key."), "~/.claude/skills/keyed/.env": "K=1"})
    looks = call("bash", command="cat ~/.claude/skills/keyed/.env"), call("skill", name="keyed/.env")
    run = say("/ship to 'the moon'", *looks, "Done.")
    assert "Task: Ship the moon (to 'the moon'), $1." in run.prompts[0] and "- keyed: Has a key." in run.prompts[0]
    assert "Ships." not in run.prompts[0] and "Shadowed" not in run.prompts[0] and "K=1" not in run.prompts[-1]
    assert run.of(RunStarted)[0].task == "/ship to 'the moon'"
    assert run.err.count("The skill .agents/skills/bad/SKILL.md is left out") == run.err.count("holds .env") == 1


@pytest.mark.small_model
def test_a_small_model_gets_the_skill_that_the_task_names_and_no_tool(say, put):
    put(
        {f".agents/skills/{name}/SKILL.md": skill("S.", f"About {name}.") for name in ("notes", "release-notes", "zip")}
    )
    (prompt,) = say("Do the release notes", "Done.", aids="brief").prompts
    assert prompt.count("About ") == 1 and "About release-notes." in prompt and '"skill"' not in prompt


@pytest.mark.parametrize(
    "head",
    ["description: >\n  Two\n  lines", "description: Two\n  lines", "description: 'Two lines'\nmetadata:\n  a: [b]"],
)
def test_front_matter_as_people_write_it(head):
    found = parse(
        Path("my skill/SKILL.md"), f"---\n{head}\nargument-hint: [a] [b]\ntools: [Read, Bash(git log *)]\n---\nB"
    )
    assert (found.name, found.about, found.body) == ("my-skill", "Two lines", "B")
    assert found.words("tools") == ["Read", "Bash(git log *)"]


@pytest.mark.parametrize("rest", ["  such as: this", 'Context: such\nuser: "as" this\nassistant: this'])
def test_a_description_that_is_no_yaml_ends_at_the_next_field(rest):
    found = parse(Path("a/skill.md"), f"---\ndescription: Use: it\n{rest}\ntools: Read\nuser-invocable: False\n---\n")
    assert (found.name, found.about.split()) == ("a", f"Use: it {rest}".split())
    assert found.words("tools") == ["Read"] and found.says("user-invocable", False)


@given(st.lists(st.sampled_from([*":-[]{}&*!|>'\"# \n\x01a", "name", "description: ", "tools: "]), max_size=20))
def test_any_front_matter_is_read_or_refused(parts):
    try:
        found = parse(Path("a.md"), f"---\n{''.join(parts)}\n---\n")
    except Unusable:
        return
    assert found.about and isinstance(found.words("tools"), list)
