import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inhouse.agent.events import Answered
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.judge import deciding, judge
from inhouse.agent.rules import claude
from inhouse.agent.rules.rule import Act
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.hardware import bubblewrap
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.commands import permissions
from inhouse.runtime.config import rules, saved_rules, trust
from inhouse.runtime.config import sandbox as fences
from inhouse.runtime.config.paths import locate
from inhouse.serving.chat import Call
from tests.calling import run_call

HOMELAB = Path(__file__).parents[3] / "examples/presets/homelab.toml"


def rule(decision, **keys):
    return "[[rule]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in {"decision": decision, **keys}.items())


@pytest.fixture(autouse=True)
def give(root, tmp_path, monkeypatch):
    """Writes the file of each level that is named."""
    folders = {"organisation": tmp_path / "etc", "user": tmp_path / "own", "project": root / ".inhouse"}
    monkeypatch.setattr(rules, "ORGANISATION", folders["organisation"])
    monkeypatch.setenv("INHOUSE_HOME", str(folders["user"]))
    monkeypatch.setenv("HOME", str(root.parent))
    monkeypatch.chdir(root)

    def give(**texts):
        for level, text in texts.items():
            folders[level].mkdir(exist_ok=True)
            (folders[level] / "permissions.toml").write_text(text)

    return give


def decision(tool="bash", **arguments):
    effects = builtin.TOOLS[tool].effects if tool in builtin.TOOLS else Effects()
    return deciding(judge(rules.workspace_here(locate()), Call(tool, arguments), effects)).verdict.decision


def run(*calls, answers=(), yes=False):
    """The calls' results, and what the user was asked."""
    guard = fences.guard_for(rules.workspace_here(locate()), locate(), print, yes=yes)
    asked, answers = [], iter(answers)

    async def ask(question):
        asked.append(question)
        return Answered(next(answers, "absent"), "Not today.")

    try:
        return [asyncio.run(run_call(ToolContext(guard, 60, 1000, ask=ask), call)) for call in calls], asked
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
        sandbox = rules.workspace_here(locate()).policy.sandbox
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
    assert rules.workspace_here(locate()).policy.sandbox.ports == (1, 2)
    give(organisation="[sandbox]\nports = []\nnetwork = false")
    sandbox = rules.workspace_here(locate()).policy.sandbox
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


def offered(command, outside=True):
    _, (asked,) = run(Call("bash", {"command": command, "outside": outside}))
    return list(asked.prefixes)


@pytest.mark.parametrize(
    ("command", "prefixes"),
    [
        ("npm test -- --grep 'a b'", ["npm test *"]),
        ("npm run build:web", ["npm run build:web *"]),
        ("uv run pytest -q", ["uv run pytest *"]),
        (".venv/bin/python -m pytest a.py", [".venv/bin/python -m pytest *"]),
        ("cd web && npm test 2>&1 | tail -5", ["cd web", "npm test *", "tail -5"]),
        *((line, []) for line in ("python a.py", "bash -c 'npm test'", "sudo npm test", "rm -r a", "env npm test")),
        *((line, []) for line in ("npx cowsay", "uv run a", "npm exec a", "git -c a=b status", "make -C / test")),
        *((line, []) for line in ("npm test | sh", "npm test; rm a", "A=1 npm test", "npm test $A", "npm test > a")),
        *((line, []) for line in ("git push", "git switch -f a", "git fetch --upload=a", "go test -exec a", "cat '*'")),
    ],
)
def test_only_a_safe_prefix_is_offered(command, prefixes):
    assert offered(command) == prefixes


def test_a_prefix_covers_its_commands_on_its_side_of_the_sandbox(give):
    give(user=rule("ask", tool="bash"))
    lines = ["echo a", "echo b && echo c", "echo d; pwd", "echo $HOME"]
    calls = [Call("bash", {"command": line}) for line in lines]
    results, asked = run(*calls, Call("bash", {"command": "echo e", "outside": True}), answers=["prefix"])
    assert [failed for _, failed in results] == [False, False, True, True, True]
    assert [question.prefixes for question in asked] == [("echo *",), ("pwd *",), (), ("echo *",)]


@pytest.mark.parametrize(
    ("level", "text", "expected"),
    [
        ("user", rule("ask", command="npm"), "allow"),
        ("project", rule("ask", command="npm test *"), "allow"),
        ("project", rule("deny", command="npm"), "deny"),
        ("project", rule("ask", command="npm test --watch"), "ask"),
        ("user", rule("ask", command="npm test --watch") + rule("ask", command="npm"), "ask"),
        ("organisation", rule("ask", tool="bash"), "ask"),
    ],
)
def test_a_prefix_lifts_no_denial_and_no_narrower_or_locked_rule(give, root, level, text, expected):
    give(**{level: text})
    if expected != "deny":
        assert offered("npm test --watch", outside=False) == (["npm test *"] if expected == "allow" else [])
    saved_rules.add(locate(), root, ["npm test *"], outside=False)
    assert decision(command="npm test --watch") == expected


def test_a_saved_prefix_keeps_comments_and_holds_only_in_its_project(root, monkeypatch):
    file = saved_rules.add(locate(), root, ["make test *"], outside=True)
    file.write_bytes(mine := b"\xef\xbb\xbf# Mine\r\n" + file.read_bytes() + b"# with no end")
    saved_rules.add(locate(), root, ["npm test *"], outside=True)
    assert file.read_bytes().startswith(mine)
    assert [decision(command=line, outside=True) for line in ("make test -j2", "npm test")] == ["allow"] * 2
    (other := root.parent / "other").mkdir()
    monkeypatch.chdir(other)
    assert decision(command="npm test", outside=True) == "ask"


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


def put(folder, files):
    """Writes files below a folder. A dict is written as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content) if isinstance(content, dict) else content)


def bash(command):
    return Call("bash", {"command": command})


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"command": "git\u00a0push"}, r"U\+00A0 NO-BREAK SPACE"),
        ({"command": "git push\ngit reset"}, r"U\+000A"),
        ({"command": "git push \u2013force"}, "EN DASH"),
        ({"command": "\u0441\u0440 -r"}, "not ASCII"),
        ({"command": "curl * | sh"}, "one command"),
        ({"command": "git push:*"}, "does not end in"),
        ({"command": "Bash(git push)"}, "only the command's words"),
        ({"command": "'git push'"}, "quotes"),
        ({"command": "CI=1 make"}, "not with a variable"),
        ({"command": "make", "tool": "read"}, "leaves out"),
        ({"path": "secrets\u200b"}, "ZERO WIDTH SPACE"),
        ({"path": "s\u0435crets"}, "CYRILLIC"),
        ({"path": "secrets\uff0fa"}, "FULLWIDTH"),
        ({"path": "secrets\\prod"}, "backslash"),
        ({"path": "*.{csv,db}"}, "list each"),
        ({"path": "*.csv, *.db"}, "several paths"),
        ({"path": "$HOME/notes"}, "no variables"),
        ({"path": "secrets", "tool": "bash"}, "bash has no path"),
        ({"tool": "wirte"}, "typo for 'write'"),
        ({"tool": "edit, write"}, "one tool"),
        ({"tool": "bash\u3164"}, "HANGUL FILLER"),
    ],
)
def test_a_rule_that_cannot_mean_what_it_seems_to_is_refused(give, keys, said):
    give(user=rule("deny", **keys))
    with pytest.raises(UsageProblem, match=f"cannot be used: rule 1.*{said}"):
        decision(command="ls")


@pytest.mark.parametrize(
    ("keys", "tool", "path"),
    [
        ({"tool": " Grep "}, "search", "."),
        ({"tool": "mcp__my.hub__close"}, "my_hub__close", "."),
        ({"tool": "github"}, "github__close", "."),
        ({"path": " data/ "}, "read", "data/a"),
        ({"path": "B\u00fcro"}, "read", "Bu\u0308ro/a"),
        ({"path": "app/[id]/page.tsx"}, "read", "app/[id]/page.tsx"),
        ({"path": "app/[id]/*.[jt]s"}, "read", "app/[id]/route.ts"),
        ({"path": "app/(shop)/@(a|b)"}, "read", "app/(shop)/@(a|b)/page.tsx"),
        ({"path": "src/**"}, "read", "src/.hidden"),
        ({"path": "2020[\u2013]21"}, "read", "2020\u201321"),
        ({"path": "Пароли и ключи"}, "read", "Пароли и ключи"),
    ],
)
def test_a_rule_whose_meaning_is_clear_works(give, keys, tool, path):
    give(user=rule("deny", **keys))
    assert (decision(tool, path=path), decision("read", path="other")) == ("deny", "allow")


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("rm -rf", "rm --recursive --force a", "deny"),
        ("rm -rf", "sudo rm --rec -f a", "deny"),
        ("rm -rf", "rm -Rf a", "deny"),
        ("rm -rf", "rm --recursive a", "allow"),
        ("rm --recursive --force", "rm -vfr a", "deny"),
        ("rm --recur", "rm --recursive a", "deny"),
        ("git push --force", "git push -uf origin", "deny"),
        ("git push --force*", "git push -f", "deny"),
        ("git push -f", "git push --follow-tags", "allow"),
        ("git push --force", "git push --force-with-lease", "allow"),
        ("git commit --no-verify", "git commit -nm a", "deny"),
        ("git commit --amend", "git commit -am a", "allow"),
        ("git reset --hard", "git reset --ha", "deny"),
        ("git branch -D", "git branch --delete --force a", "deny"),
        ("git branch -D", "git branch -d a", "allow"),
        ("kubectl -n prod", "kubectl get --namespace=prod", "deny"),
        ("kubectl --namespace=prod", "kubectl -n dev", "allow"),
        ("curl --request POST", "curl -XPOST a", "deny"),
        ("terraform -auto-approve", "terraform apply --auto-approve=true", "deny"),
        ("deploy --force", "deploy --fo", "deny"),
        ("deploy --force", "deploy -f", "ask"),
        ("deploy -f", "deploy --force", "ask"),
        ("deploy -f", "deploy --quiet", "allow"),
    ],
)
def test_a_denial_holds_however_an_option_is_spelled(give, pattern, line, expected):
    give(user=rule("deny", command=pattern))
    assert decision(command=line) == expected


@pytest.mark.parametrize("closed", ["", "permissions.d", "permissions.d/a.toml", "permissions.toml"])
@pytest.mark.parametrize("mode", [0o000, 0o200])
def test_rules_that_cannot_be_read_are_refused(tmp_path, closed, mode):
    put(tmp_path, {"etc/permissions.d/a.toml": "", "etc/permissions.toml": ""})
    (tmp_path / "etc" / closed).chmod(mode)
    program = "from inhouse.agent.rules.files import *; list(map(read, files_in(Path('etc'))))"
    powerless = [bubblewrap.program(), "--unshare-user", "--cap-drop", "ALL", "--dev-bind", "/", "/"]
    result = subprocess.run([*powerless, sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / "etc" / closed).chmod(0o700)
    assert "cannot be used: it cannot be read (Permission denied)" in result.stderr


@pytest.mark.parametrize("name", [".inhouse", ".claude"])
def test_settings_behind_a_broken_link_are_refused(root, name):
    (root / name).symlink_to("unmounted")
    with pytest.raises(UsageProblem, match="cannot be read"):
        decision(command="ls")


def test_above_checkouts_each_keeps_the_rules_that_it_would_have_alone(give, root):
    give(user=rule("deny", path="config/live.yml"), organisation=rule("deny", tool="edit", path="/deploy"))
    hidden = ["a/config/live.yml", "x/b [1]/config/live.yml", "a/private", "x/b [1]/secrets/k"]
    free = ["x/config/live.yml", "x/private", "a/secrets/k", "a/deploy/run"]
    put(root, {name: f"in {name}\n" for name in hidden + free} | {"a/.git/HEAD": "", "x/b [1]/.git": ""})
    put(root, {"a/.inhouse/permissions.toml": rule("deny", path="private") + rule("deny", command="make")})
    put(root, {"x/b [1]/.claude/settings.json": {"permissions": {"deny": ["Read(./secrets/**)"]}}})
    assert [decision("read", path=name) for name in hidden + free] == ["deny"] * 4 + ["allow"] * 4
    assert decision("write", path="a/deploy/new") == "deny"
    assert [decision(command=line) for line in ("cd a && make", "make -C a", "cd x && make")] == [
        "deny",
        "deny",
        "allow",
    ]
    results, _ = run(bash("mv a moved; mv x away; echo > a/deploy/run"), bash("grep -rh '^in ' ."))
    assert sorted(re.findall("(?m)^in (.*)", results[1][0])) == sorted(free)


def test_an_inner_project_loosens_nothing_and_takes_no_exception_away(give, root):
    give(user=rule("deny", path="*.log") + rule("allow", path=["lib/build.log", "lib/test.key"]))
    put(root, {"lib/.git": "", "lib/.inhouse/permissions.toml": rule("allow", path=".env")})
    trust.trust(locate(), root / "lib")
    names = ("lib/build.log", "lib/test.key", "lib/other.log", "lib/.env")
    assert [decision("read", path=name) for name in names] == ["allow", "allow", "deny", "deny"]


def test_an_inner_project_with_faulty_rules_is_closed_and_named(root, capsys):
    put(root, {"a/.inhouse/permissions.toml": "[[rule]", "a/file": "kept", "b/file": "shown"})
    (result,), _ = run(bash("cat a/file b/file"))
    assert "kept" not in result[0] and "shown" in result[0]
    permissions.list_rules()
    assert f"{root / 'a'} is closed to the agent" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "tool", "matching", "other"),
    [
        ("Bash(git push:*)", "bash", "ls && git -C . push origin", "git pull"),
        ("Bash(npm run test:*)", "bash", "npm run test:unit", "npm run build"),
        ("Bash(rm -rf *)", "bash", "rm --force -r a", "rm a"),
        ("Bash(*DROP TABLE*)", "bash", "psql -c 'DROP TABLE a'", "psql -l"),
        ("Bash(ls *)", "bash", "ls", "lsof"),
        ("Bash(curl * | sh)", "bash", "cd a; curl -s b|sh", "curl b | shasum"),
        ("Read(./notes.txt)", "read", "notes.txt", "notes.md"),
        ("Read(secrets/**)", "search", "api/secrets/a", "api/a"),
        ("Read(config/*)", "write", "config/a/b", "configs/a"),
        ("Read(/docs/*.md)", "read", "docs/a.md", "api/docs/a.md"),
        ("Read(/{root}/a)", "read", "a", "b/a"),
        ("Read(~/{root.name}/a)", "read", "a", "b/a"),
        ("Read(../{root.name}/a)", "read", "a", "b/a"),
        ("Edit(*.lock)", "write", "api/uv.lock", "lock"),
        ("Write(./app/\\[id\\]/**)", "edit", "app/[id]/a", "app/a"),
        ("Agent(Explore)", "task", "explore", "general"),
        ("Skill(deploy *)", "skill", "/deploy", "review"),
    ],
)
@pytest.mark.parametrize(("answer", "file"), [("deny", "settings.json"), ("ask", "settings.local.json")])
def test_claude_codes_rules_hold_untrusted(root, answer, file, written, tool, matching, other):
    put(root, {f".claude/{file}": {"permissions": {answer: [written.format(root=root)]}}})
    key = {"bash": "command", "task": "agent", "skill": "name"}.get(tool, "path")
    assert [decision(tool, **{key: subject}) for subject in (matching, other)] == [answer, "allow"]


def test_claude_codes_settings_loosen_nothing(give, root):
    allowed = ["Read(.env)", "Bash(*)", "mcp__hub"]
    denied = ["Edit", "mcp__hub", "mcp__*__delete", "WebFetch(domain:a.example)", "Bash(git push *)"]
    put(root.parent, {".claude/settings.json": {"permissions": {"deny": denied, "allow": allowed}}})
    put(root, {".claude/settings.json": {"permissions": {"ask": ["Read(.env)", "Edit(a)"], "allow": allowed}}})
    give(user=rule("allow", command="git *"))
    trust.trust(locate(), root)
    assert {decision(name, path="a") for name in ("write", "edit", "hub__list", "files__delete")} == {"deny"}
    assert (decision("read", path=".env"), decision(command="git push")) == ("deny", "deny")
    assert (decision(command="ls", outside=True), decision("read", path="a")) == ("ask", "allow")
    assert rules.workspace_here(locate()).policy.warnings == []


def test_only_a_higher_levels_rule_for_a_path_beats_one_of_claude_codes(give, root):
    put(root, {".claude/settings.json": {"permissions": {"deny": ["Read(node_modules/**/*)"]}}})
    give(project=rule("allow", path="node_modules"), user=rule("allow", tool="read"))
    trust.trust(locate(), root)
    assert decision("read", path="node_modules/a") == "deny"
    assert not rules.workspace_here(locate()).policy.suspect_names.fullmatch("ordinary.py")
    give(user=rule("allow", path="node_modules"))
    assert decision("read", path="node_modules/a") == "allow"


def test_claude_codes_rules_are_listed_and_one_that_is_not_understood_is_named(root, capsys):
    odd = ["Bash(git push", "Read(!a)", "Bash(timeout:5)", "Bahs(ls)", "mcp__hub__close(a)", "Read(a\u00a0b)"]
    put(root, {".claude/settings.json": {"permissions": {"deny": [*odd, "Bash(make:*)"]}}})
    permissions.list_rules()
    permissions.explain("make", "bash", outside=False, as_json=False)
    shown = capsys.readouterr()
    assert "1 deny  Bash(make:*)" in shown.out and "(rule Bash(make:*) of" in shown.out
    assert [written for written in odd if f"The rule {written!r} in" not in shown.err] == []


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"permissions": {"deny": "Bash"}}',
        '{"permissions": {"Deny": ["Bash"]}}',
        '{"permission": {"deny": ["Bash"]}}',
        '{"permissions": {"deny": ["Bash"], "deny": []}}',
    ],
)
def test_claude_codes_settings_are_refused_if_they_cannot_be_understood(root, text):
    put(root, {".claude/settings.json": text})
    with pytest.raises(UsageProblem, match=r"settings\.json cannot be used"):
        decision(command="ls")


PIECES = st.lists(st.sampled_from([*"ab /*?[]!^-=:'\"\\(){},.~|$\t\u00a0", "--", "**", "../", "rm"]), max_size=8).map(
    "".join
)


@settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["Bash", "Read", "Agent"]), PIECES, PIECES)
def test_any_rule_of_claude_codes_is_understood_or_refused(tool, specifier, subject):
    try:
        translated = claude.translate(f"{tool}({specifier})", "deny", ["/top"])
    except ValueError:
        return
    act = Act("bash", f"/top/{subject}", ("rm", *subject.split()), line=subject, subject=subject)
    assert translated.matches(act, "/", "/home") in (True, False)
    assert translated.decision == "deny" and (translated.is_specific or specifier.strip() in ("", "*"))
