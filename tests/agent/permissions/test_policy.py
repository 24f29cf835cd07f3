import asyncio
import json
import os
from pathlib import Path

import pytest

from inhouse.agent.events import Answered
from inhouse.agent.permissions.judge import deciding, judge
from inhouse.agent.tools.bench import Bench
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime import bounds, fences, trust
from inhouse.runtime.commands import permissions
from inhouse.runtime.paths import locate
from inhouse.serving.chat import Call
from tests.calling import run_call

HOMELAB = Path(__file__).parents[3] / "examples/presets/homelab.toml"


def rule(decision, **keys):
    return "[[rule]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in {"decision": decision, **keys}.items())


@pytest.fixture(autouse=True)
def give(root, tmp_path, monkeypatch):
    """Writes the file of each level that is named."""
    folders = {"organisation": tmp_path / "etc", "user": tmp_path / "own", "project": root / ".inhouse"}
    monkeypatch.setattr(bounds, "ORGANISATION", folders["organisation"])
    monkeypatch.setenv("INHOUSE_HOME", str(folders["user"]))
    monkeypatch.setenv("HOME", str(root.parent))
    monkeypatch.chdir(root)

    def give(**texts):
        for level, text in texts.items():
            folders[level].mkdir(exist_ok=True)
            (folders[level] / "permissions.toml").write_text(text)

    return give


def decision(tool="bash", **arguments):
    return deciding(judge(bounds.workspace_here(locate()), Call(tool, arguments))).verdict.decision


def run(*calls, answers=(), yes=False):
    """The calls' results, and what the user was asked."""
    guard = fences.guard_for(bounds.workspace_here(locate()), locate(), print, yes=yes)
    asked, answers = [], iter(answers)

    async def ask(question):
        asked.append(question)
        return Answered(next(answers, "absent"), "Not today.")

    try:
        return [asyncio.run(run_call(Bench(guard, 60, 1000, ask=ask), call)) for call in calls], asked
    finally:
        guard.close()


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("bash", {"command": "rm -rf build && $PYTHON -m pytest | tail"}, "allow"),
        ("bash", {"command": "make; git clean -xfd"}, "ask"),
        ("bash", {"command": "echo A=1 >> .env"}, "deny"),
        ("bash", {"command": "ls", "outside": True}, "ask"),
        ("read", {"path": "api/.ENV"}, "deny"),
        ("read", {"path": ".env.example"}, "allow"),
        ("read", {"path": ".venv/lib/site-packages/certifi/x.pem"}, "allow"),
        ("write", {"path": ".husky/pre-commit"}, "ask"),
        ("files__read", {"path": "id_rsa"}, "deny"),
        ("github__list", {}, "allow"),
    ],
)
def test_the_defaults(tool, arguments, expected):
    assert decision(tool, **arguments) == expected


def test_the_organisation_beats_the_user_who_beats_the_project(give, root):
    give(project=rule("deny", command="make"))
    assert decision(command="make") == "deny"
    give(user=rule("allow", command="make"))
    assert decision(command="make") == "allow"
    give(organisation=rule("ask", tool="ba*"))
    assert decision(command="make") == "ask"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("git status && echo git push", "allow"),
        ("true && echo $(/usr/bin/git -C . push origin)", "deny"),
        ("timeout 5 env A=1 git push", "deny"),
        ("sh -c 'git push'", "deny"),
        ("git $verb", "ask"),
        ("$tool", "ask"),
        ("ls $folder", "allow"),
    ],
)
def test_a_denial_is_read_widely(give, line, expected):
    give(user=rule("deny", command="git push"))
    assert decision(command=line) == expected


def test_a_doubt_does_not_lift_a_denial_of_the_whole_tool(give):
    give(user=rule("deny", tool="bash") + rule("allow", command="make *") + rule("deny", command="make clean"))
    assert [decision(command=line) for line in ("make test", "make $goal", "$tool", "ls")] == ["allow", *["deny"] * 3]


@pytest.mark.parametrize("keys", [{"tool": "*"}, {"path": "**"}, {"path": "api"}, {"path": "api/*"}])
@pytest.mark.parametrize("loose", ["allow", "ask"])
def test_only_a_rule_that_names_a_secret_file_opens_it(give, keys, loose):
    give(user=rule(loose, **keys))
    assert decision("read", path="api/.env") == "deny"
    give(user=rule(loose, path="api/.env"))
    assert (decision("read", path="api/.env"), decision("read", path=".env")) == (loose, "deny")


@pytest.mark.parametrize(
    "pattern", ["data", "data/", "/data", "./data/**", "**/a/*.csv", "[c-e]a?a", "~/*/data", "{root}/data"]
)
def test_ways_to_name_a_path(give, root, pattern):
    give(user=rule("deny", path=pattern.format(root=root)))
    (root / "link").symlink_to("data/a")
    assert [decision("read", path=path) for path in ("data/a/b.csv", "link/b.csv", "database")] == [
        "deny",
        "deny",
        "allow",
    ]


LOOSENING = (
    rule("allow", path=".env") + rule("ask", path="id_rsa") + rule("allow", command="make", outside=True)
    + rule("deny", command="curl") + '[sandbox]\nnetwork = true\nprocesses = 50\nwrite = "~/"\nmemory_mib = 999999999'
)  # fmt: skip


def test_a_project_only_tightens_until_it_is_trusted_and_again_once_it_changes(give, root):
    def standing():
        sandbox = bounds.workspace_here(locate()).policy.sandbox
        calls = decision("read", path=".env"), decision("read", path="id_rsa"), decision(command="make", outside=True)
        return (*calls, decision(command="curl x"), sandbox.network, sandbox.processes, sandbox.memory_mib > 10**8)

    untrusted = ("deny", "deny", "ask", "deny", False, 50, False)
    give(project=LOOSENING)
    assert standing() == untrusted
    permissions.set_trust(revoke=False)
    assert standing() == ("allow", "ask", "allow", "deny", True, 50, True)
    (root / ".inhouse/hook.sh").touch()
    assert standing() == untrusted
    permissions.set_trust(revoke=False)
    permissions.set_trust(revoke=True)
    assert not trust.is_trusted(locate(), root)


def test_grants_add_up_unless_the_organisation_sets_them(give):
    give(project="[sandbox]\nports = [1]", user="[sandbox]\nports = [2]\nnetwork = true")
    permissions.set_trust(revoke=False)
    assert bounds.workspace_here(locate()).policy.sandbox.ports == (1, 2)
    give(organisation="[sandbox]\nports = []\nnetwork = false")
    sandbox = bounds.workspace_here(locate()).policy.sandbox
    assert (sandbox.ports, sandbox.network) == ((), False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[[rule]", "line 1"),
        (rule("maybe"), "rule 1 decision"),
        (rule("deny") + rule("deny", paths="x"), "rule 2 paths: there is no such key"),
        (rule("allow", command=[]), "empty list"),
        (rule("deny", command="a 'b"), "quotation"),
        (rule("deny", command="git push", examples="git pull"), "does not match 'git pull'"),
        ('[sandbox]\nread = "data"', "must begin with"),
        ("format = 2", "format"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(give, text, said):
    give(user=text)
    with pytest.raises(UsageProblem, match=f"permissions.toml cannot be used: .*{said}"):
        decision(command="ls")


def test_no_grant_puts_the_rules_within_a_command_s_reach(give, tmp_path):
    give(user=f'[sandbox]\nwrite = "{tmp_path}"')
    with pytest.raises(UsageProblem, match="and so to the rules"):
        decision(command="ls")


def test_asking_and_its_answers(give, root):
    give(user=rule("ask", path="notes"))
    (root / "notes").write_text("seen")
    results, asked = run(*[Call("read", {"path": "notes"})] * 5, answers=["absent", "no", "yes", "always"])
    assert [failed for _, failed in results] == [True, True, False, False, False]
    assert ("nobody is there" in results[0][0], results[1][0]) == (True, "The user refused. Not today.")
    assert (len(asked), "rule 1 of" in asked[0].text) == (4, True)


def test_yes_approves_only_what_stays_inside_and_lifts_no_denial(give, root):
    calls = [
        Call("write", {"path": path, "content": "x"}) for path in (".husky/a", ".env", ".inhouse/permissions.toml")
    ]
    results, asked = run(*calls, Call("bash", {"command": "touch out", "outside": True}), yes=True)
    assert [failed for _, failed in results] == [False, True, True, True]
    assert [(question.kind, "beyond undo" in question.text) for question in asked] == [("outside", True)]
    assert os.listdir(root) == [".husky"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("docker compose ps && systemctl status nginx", "allow"),
        ("journalctl -u nginx -n 200 2>&1 | grep -i error | tail -n 5", "allow"),
        ("docker compose up -d", "ask"),
        ("docker ps && systemctl restart nginx", "ask"),
        ("docker logs $(docker rm -f web)", "ask"),
        ("DOCKER_HOST=elsewhere docker ps", "ask"),
        ("./docker ps", "ask"),
        ("sudo docker ps", "ask"),
        ("docker logs web > /etc/motd", "ask"),
        ("docker logs .env", "ask"),
        ("git push", "ask"),
        ("", "ask"),
    ],
)
def test_the_homelab_preset_reads_freely_and_asks_before_any_change(root, line, expected):
    (presets := locate().config / "permissions.d").mkdir(parents=True)
    (presets / "homelab.toml").write_bytes(HOMELAB.read_bytes())
    (root / ".env").touch()
    assert decision(command=line, outside=True) == expected


def test_explain_names_the_deciding_rule_of_each_command(give, capsys):
    give(user=rule("allow", tool="read") + rule("deny", command="git push", reason="Reviews first."))
    permissions.explain("ls | wc && git push", "bash", outside=False, as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert [part["decision"] for part in report["parts"]] == ["allow", "allow", "deny"]
    assert report["rule"] == {"level": "user", "file": str(locate().config / "permissions.toml"), "number": 2}
    permissions.explain("git push", "bash", outside=True, as_json=False)
    permissions.list_rules()
    shown = capsys.readouterr().out
    assert "Reviews first. (rule 2 of" in shown
    assert '2 deny  command = ["git push"]' in shown


def test_a_denial_holds_however_options_are_ordered_and_a_tool_is_capitalised(give):
    give(user=rule("deny", tool="Bash", command="rm -rf") + rule("deny", command="git push --force"))
    denied = ("rm -fr a", "rm -r -f a", "rm a -rfv", "git push origin --force")
    assert [decision(command=line) for line in (*denied, "rm -r a", "rm -f rf")] == ["deny"] * 4 + ["allow"] * 2
