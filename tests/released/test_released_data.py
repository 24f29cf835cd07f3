"""The notes, trust, settings, models, eval results and bundles of release 0.1.0 open whole."""

import hashlib
import json

from inhouse.models.catalog import Entry
from inhouse.models.store import Store


def notes(inhouse, *arguments):
    return [json.loads(line) for line in inhouse("memory", *arguments, "--json", "--agent", "ops").out.splitlines()]


def test_notes_of_every_kind_and_scope_are_listed(released):
    listed = notes(released("project"), "list")
    assert sorted((note["scope"], note["kind"], note["text"].splitlines()[-1], note["files"]) for note in listed) == [
        ("agent", "fact", "Deploys need a second reviewer.", []),
        ("project", "episode", "That task was done. The check passed. It changed state.txt.", ["state.txt"]),
        ("project", "fact", "The staging server is called boreas.", []),
        ("project", "fact", "config.toml sets the port to 8080.", ["config.toml"]),
        ("project", "lesson", "It passed after changes to state.txt.", ["state.txt"]),
        ("user", "preference", "Write commit messages in the imperative.", []),
    ]
    assert {(note["date"], len(note["stale"])) for note in listed} == {("2027-01-02", 0)}


def test_a_note_is_recalled_and_goes_stale_with_its_file(released):
    inhouse = released("project")
    run = inhouse("run", "What is the staging server called?", replies=["Boreas."])
    assert "The staging server is called boreas." in run.prompts[0]
    assert "zephyr" not in run.prompts[0]
    (inhouse.project / "config.toml").write_text("port = 81\n")
    assert notes(inhouse, "search", "port 8080")[0]["stale"] == ["config.toml"]


def test_a_proposal_is_approved_and_a_superseded_note_is_forgotten_with_its_successor(released):
    inhouse = released("project")
    assert inhouse("memory", "review", "--approve", "all").status == 0
    assert notes(inhouse, "search", "releases Thursdays")[0]["text"] == "Releases are cut on Thursdays."
    assert inhouse("memory", "forget", "staging-server-called-f04b2904").status == 0
    assert not list(inhouse.home.glob("memory/**/staging-server-*"))


def test_a_project_stays_trusted_until_its_rules_change(released):
    inhouse = released("project")
    question = ("permissions", "explain", "--json", "--tool", "read", "fixtures/test.key")
    assert json.loads(inhouse(*question).out)["decision"] == "allow"
    with (inhouse.project / ".inhouse/permissions.toml").open("a") as rules:
        rules.write("# Changed.\n")
    assert json.loads(inhouse(*question).out)["decision"] == "deny"


def test_the_user_s_settings_and_rules_hold(released):
    inhouse = released("project")
    settings = json.loads(inhouse("config", "--json").out)["settings"]
    from_file = {name: setting["value"] for name, setting in settings.items() if setting["source"] == "file"}
    assert from_file == {"check_timeout": 1200, "think": "high", "undo_file_mib": 32, "extras": ["memory-tools"]}
    verdict = json.loads(inhouse("permissions", "explain", "--json", "terraform apply").out)
    assert verdict["decision"] == "deny"
    assert "Only CI applies." in verdict["why"]


def test_a_stored_model_runs_and_its_manifest_gives_its_digest(released):
    inhouse = released("project")
    listed = inhouse("models", "--json").out
    assert '"acme/model"' in listed
    assert '"team-coder"' in listed
    assert inhouse("run", "Say hello.", "--model", "acme/model", replies=["Hello."], aids="none").status == 0
    weights = inhouse.home / "models/acme--model/model.gguf"
    digests = Store(inhouse.home / "models").recorded_digests(Entry(name="acme/model", repository="acme/model"))
    assert digests == {"model.gguf": hashlib.sha256(weights.read_bytes()).hexdigest()}


def test_eval_results_are_compared_and_their_cases_are_not_run_again(released):
    inhouse = released("evals")
    report = " ".join(inhouse("eval", "compare", "agent", "idle").out.split())
    assert "| Solved | 2 of 2 | 0 of 2 |" in report
    assert "| Tokens read | 2,968 | - |" in report
    stored = json.loads((inhouse.project / "idle/results.json").read_text())["results"]
    again = json.loads(inhouse("eval", "cases.jsonl", "--out", "idle", "--command", "true", "--json").out)["results"]
    assert [(result["case"], result["seconds"]) for result in again] == [(r["case"], r["seconds"]) for r in stored]


def test_a_bundle_matches_its_manifest(released):
    verified = released(".")("bundle", "verify", "bundle")
    assert verified.status == 0
    for text in ("5 files match", "inhouse 0.1.0 of 2027-01-02", "glibc 2.28", "acme/model", "llama-server"):
        assert text in verified.out
