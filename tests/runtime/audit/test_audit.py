import hashlib
import json
import subprocess

from tests.isolation import NO_NAME, NOWHERE, isolated
from tests.scripted import COMMAND, PATIENCE, call
from tests.scripted_models import write_projector


def test_a_whole_run_attempts_what_was_planted_and_nothing_else(inhouse):
    inhouse.script(call("bash", command="sed -i s/80/8080/ server.conf"), "Done.")
    write_projector(inhouse.model)
    planted = f"(: >/dev/tcp/{NOWHERE}/9); getent ahosts {NO_NAME}; grep -q 8080 server.conf"
    command = isolated([COMMAND, "audit", "--json", "--check", planted], inhouse.user)
    done = subprocess.run(command, env=inhouse.variables(), capture_output=True, text=True, timeout=PATIENCE * 2)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    report = json.loads(done.stdout)
    assert {(each["program"].split()[0], each["target"]) for each in report["attempts"]} == {
        ("bash", f"{NOWHERE}:9"),
        ("getent", "127.0.0.1:53"),
        ("getent", f"{NO_NAME} at 127.0.0.1:53"),
    }
    assert (report["verdict"], report["doubts"], report["warnings"]) == ("failed", [], [])
    assert (report["work"]["outcome"], report["sandbox"]) == ("done", "bubblewrap")
    assert {"sed", "grep", "bwrap", "git"} <= report["programs"].keys()
    assert {each["address"].rpartition("/")[2] for each in report["listening"]} > {"engine.sock"}
    assert any("daemon" in each["program"] and each["target"].endswith("engine.sock") for each in report["local"])
    assert report["checksums"][0]["sha256"] == hashlib.sha256(inhouse.model.read_bytes()).hexdigest()
    assert hashlib.sha256((inhouse.engine / "mmproj.gguf").read_bytes()).hexdigest() in done.stdout
    assert report["modes"][0] == {"path": str(inhouse.paths.data), "mode": "0700", "exposed": []}
    assert not inhouse.logs and not inhouse.paths.memory.exists()
