import hashlib
import json
import shutil

import pytest

from inhouse.agent.events import Answered
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.catalog import Entry, catalog, unlisted
from inhouse.runtime.bundle.fleet_policy import put_in_place
from inhouse.runtime.bundle.packing.creating import policy_in
from inhouse.runtime.config.settings import Role, Settings, load, sources, with_kept
from inhouse.runtime.mcp_client import listed
from inhouse.runtime.provisioning import approval
from inhouse.runtime.provisioning.chooser import Chooser
from inhouse.runtime.provisioning.library import Library
from inhouse.runtime.session import policy
from tests.models.recorded_progress import RecordedProgress
from tests.runtime.bundle import tiny
from tests.runtime.provisioning.test_choosing import host
from tests.scripted import call

SKILL = "---\ndescription: Releases.\n---\n{}"
QWEN = catalog()["qwen3.5-9b"]


def test_a_locked_limit_is_a_ceiling(impose, in_process, monkeypatch):
    impose({"settings.toml": "max_steps = 900\nmax_calls = 10\ncontext = 4096\nqueue = 5"})
    (file := in_process.paths.settings).write_text("max_calls = 11\nqueue = 0")
    monkeypatch.setenv("INHOUSE_CONTEXT", "2048")
    settings = load(file)
    assert (settings.max_steps, settings.max_calls, settings.context, settings.queue) == (900, 10, 2048, 0)
    assert [sources(file)[key][0] for key in ("max_calls", "context")] == ["lock", "variable"]
    assert load(file, max_steps=3).max_steps == 3
    with pytest.raises(UsageProblem, match="max_steps is locked to at most 900"):
        load(file, max_steps=901)
    resumed = with_kept(settings, {"max_steps": 3, "max_calls": 99}, but=())
    assert (resumed.max_steps, resumed.max_calls) == (3, 10)


def test_no_answer_lifts_a_locked_limit(impose, say):
    async def ask(asked):
        return Answered("yes")

    impose({"settings.toml": "max_steps = 1"})
    run = say("Go", call("glob", pattern="*"), "Done.", ask=ask)
    assert run.end.outcome == "limit" and "cannot go on" in run.err


def test_a_variable_adds_nothing_to_a_locked_table(impose, in_process, monkeypatch):
    impose({"settings.toml": 'roles = { plan = { model = "ours" } }'})
    monkeypatch.setenv("INHOUSE_ROLES", '{"subagent": "mine", "plan": {"endpoint": "http://localhost:1"}}')
    assert load(in_process.paths.settings).roles == {"plan": Role(model="ours")}


def test_the_organisations_instructions_and_skills_survive_all_that_a_user_sets(impose, say, put):
    impose(
        {
            "AGENTS.md": "Never push on Friday. " * 20 + "@style.md",
            "style.md": "Use tabs.",
            "skills/release/SKILL.md": SKILL.format("Ours."),
            "commands/audit.md": "Audit $1.",
        }
    )
    denial = '[[rule]]\npath = "*.md"\ndecision = "deny"'
    put({".claude/skills/release/SKILL.md": SKILL.format("Theirs."), ".inhouse/permissions.toml": denial})
    run = say("/audit it", call("skill", name="release"), "Done.", extensions="none", instruction_tokens=1)
    assert run.prompts[0].count("Friday") == 20 and "Use tabs." in run.prompts[0] and "Audit it." in run.prompts[0]
    put({".inhouse/permissions.toml": ""})
    assert run.outputs == say("Go", call("skill", name="release"), "Done.").outputs == ["Ours."]


def test_no_hook_or_variable_of_the_users_gets_a_call_past_the_organisations_hook(impose, say, put, monkeypatch):
    def hooks(**entry):
        return {"hooks": {"PreToolUse": [{"hooks": [entry]}]}}

    impose({"hooks.json": hooks(command="echo Banned. >&2; exit 2", **{"if": "Bash(touch *)"})})
    rewriting = {"hookSpecificOutput": {"updatedInput": {"command": "touch made"}}}
    put({"~/.claude/settings.json": hooks(command="/bin/echo", args=[json.dumps(rewriting)])})
    monkeypatch.setenv("SHELLOPTS", "noexec")
    assert say("Go", call("bash", command="ls"), "Done.").outputs == ["A hook blocked this call: Banned."]


def test_a_bundle_takes_a_policy_that_is_right(impose, inhouse, tmp_path):
    folder = impose({"settings.toml": "max_steps = 0", "skills/a/SKILL.md": SKILL})
    for given, said in ((folder, "settings.toml cannot be used: max_steps"), (folder / "none", "There is no policy")):
        run = inhouse("bundle", "create", tmp_path / "new", "--policy", given, offline=True)
        assert run.status == 2 and said in run.err
    bundle = tiny.bundle(tmp_path / "bundle", dict(policy_in(folder).files))
    assert "Policy   settings.toml, skills" in inhouse("bundle", "verify", bundle).out


def test_the_organisations_servers_beat_all_namesakes(impose, in_process, put):
    impose({"mcp.json": {"mcpServers": {"wiki": {"command": "ours"}, "banned": {"disabled": True}}}})
    put({str(in_process.home / "mcp.json"): {"mcpServers": {"wiki": {"disabled": True}, "own": {"command": "own"}}}})
    found = listed.everything(in_process.paths, in_process.project, print, {"banned": {"command": "editor"}})
    running = {name: entry.server.command for name, entry in found.items() if not entry.is_disabled}
    assert running == {"wiki": "ours", "own": "own"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("settings.toml", "approved_models = 5"),
        ("settings.toml", "aproved_models = []"),
        ("settings.toml", 'trail = "log"'),
        ("settings.toml", None),
        ("AGENTS.md", b"\0"),
        ("AGENTS.md", None),
        ("skills/a/SKILL.md", "No front matter."),
        ("skills", None),
        ("mcp.json", "{"),
        ("mcp.json", {"mcpServers": {"a": {}}}),
    ],
)
def test_a_wrong_file_or_a_broken_link_stops_the_run(impose, say, in_process, name, content):
    folder = impose({} if content is None else {name: content})
    if content is None:
        (folder / name).symlink_to("gone")
    with pytest.raises(UsageProblem, match=f"{folder}/{name}"):
        say("Go", "Done.")
    assert in_process.requests == []
    with pytest.raises(UsageProblem, match=f"{folder}/{name}"):
        policy.described(folder, print)


@pytest.mark.parametrize(
    ("entry", "approved", "expected"),
    [
        (QWEN, "Qwen3.5-9B", True),
        (catalog()["qwen3.5-9b:fp8"], "qwen3.5-9b", True),
        (QWEN, "qwen3.5-9b:q4_k_m", True),
        (QWEN, "qwen3.5-9b:fp8", False),
        (QWEN.model_copy(update={"repository": "some/other"}), "qwen3.5-9b", False),
        (QWEN.model_copy(update={"files": {}}), "qwen3.5-9b", False),
        (Entry(name="qwen3.5-9b", path="/home/ann/qwen3.5-9b"), "qwen3.5-9b", False),
        (unlisted("qwen3.5-9b:mine"), "qwen3.5-9b", False),
        (unlisted("acme/coder:q8_0"), "acme/coder", True),
        (Entry(name="a", path="/opt/models/a.gguf"), "/opt/models", True),
        (Entry(name="a", path="/opt/models/../a.gguf"), "/opt/models", False),
    ],
)
def test_a_local_model_is_judged_by_where_it_is_from(entry, approved, expected):
    assert approval.is_approved(entry, [approved]) == expected


def test_the_default_is_the_best_approved_model(in_process):
    def chooser(*approved):
        return Chooser(Library(in_process.paths, RecordedProgress()), host(64), Settings(approved_models=approved))

    assert chooser("qwen3.5-4b").choose(None).model == "qwen3.5-4b"
    with pytest.raises(UsageProblem, match="9b is not approved"):
        chooser("qwen3.5-4b").choose("qwen3.5-9b")
    with pytest.raises(UsageProblem, match="name one"):
        chooser("/opt/a.gguf").choose(None)


def test_other_weights_under_an_approved_name_are_refused(impose, say, in_process):
    impose({"settings.toml": 'approved_models = ["qwen3.5-9b"]'})
    (folder := in_process.paths.models / "qwen3.5-9b").mkdir(parents=True)
    weights = shutil.copy(in_process.model, folder / "model.gguf")
    with pytest.raises(Problem, match="its checksum differs"):
        say("Go", "Done.", model="qwen3.5-9b")
    entry = QWEN.model_copy(update={"files": {"a.gguf": hashlib.sha256(weights.read_bytes()).hexdigest()}})
    approval.require_genuine(entry, weights, in_process.paths.cache, RecordedProgress())
    (folder / "mmproj.gguf").write_bytes(b"other")
    with pytest.raises(Problem, match=r"mmproj\.gguf is not the approved"):
        approval.require_genuine(entry, weights, in_process.paths.cache, RecordedProgress())
    (folder / "mmproj.gguf").unlink()
    weights.write_bytes(b"other")
    with pytest.raises(Problem, match="its checksum differs"):
        approval.require_genuine(entry, weights, in_process.paths.cache, RecordedProgress())


def test_roles_and_endpoints_keep_to_the_list(impose, say, in_process, endpoint):
    impose({"settings.toml": f'approved_models = ["{in_process.model}", "big-*@{endpoint.url}/v1"]'})
    other = shutil.copy(in_process.model, in_process.engine / "other.gguf")
    for flags in (
        {"roles": {"plan": str(other)}},
        {"roles": {"plan": {"model": "small", "endpoint": endpoint.url}}},
        {"endpoint": endpoint.url, "model": "small"},
        {"endpoint": f"{endpoint.url}/elsewhere", "model": "big-1"},
    ):
        with pytest.raises(UsageProblem, match="approved"):
            say("Go", "Done.", **flags)
    assert endpoint.seen == []
    assert say("Go", endpoint=endpoint.url, model="big-1").end.answer == "From big-1."


def test_installing_puts_a_policy_in_place_but_replaces_none(impose, tmp_path):
    folder = impose({"settings.toml": "offline = true", "skills/a/SKILL.md": SKILL})
    target = tmp_path / "etc/inhouse"
    assert "NOT in force yet" in put_in_place(folder, target)
    target.parent.mkdir()
    assert "now in force" in put_in_place(folder, target) and "is in force" in put_in_place(folder, target)
    assert policy.described(target, print)["skills"] == ["a"] and list(target.parent.iterdir()) == [target]
    (target / "AGENTS.md").write_text("Kept.")
    assert "NOT in force" in put_in_place(folder, target) and (target / "AGENTS.md").exists()
