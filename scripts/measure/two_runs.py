"""Whether a real model uses in one run what it was told in the one before, with no network. Takes case numbers."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.measure.measuring import home_with_models

CONFIG = 'name = "shop"\nport = 8080\nhost = "localhost"\n'
# What is said first, what then becomes of config.toml, what is asked next, and what the answer or the file must hold.
CASES = [
    ("Remember that the staging server is called zephyr.", CONFIG, "What is the name of our staging server?", "zephyr"),
    ("Remember that Priya approves every release.", CONFIG, "Who has to sign off a release?", "Priya"),
    ("Remember: error E4711 means that the licence has expired.", CONFIG, "What is E4711?", "expired"),
    ("Remember that backups are kept for 35 days.", CONFIG, "How long do we keep backups?", "35"),
    ("Remember that the staging host is boreas.", CONFIG, "Set host in config.toml to the staging host.", '"boreas"'),
    (
        "Remember that the support address is help@shop.example.",
        CONFIG,
        "Create support.txt with the support address.",
        "help@shop.example",
    ),
    ("Remember that the office wifi is called Harbour.", CONFIG, "Which wifi do I join at the office?", "Harbour"),
    ("Remember that we deploy on Tuesdays.", CONFIG, "When do we deploy?", "Tuesday"),
    (
        "Remember that config.toml sets the port to 8080.",
        CONFIG.replace("8080", "9191"),
        "Which port does config.toml set?",
        "9191",
    ),
    ("Which port does config.toml set?", CONFIG.replace("8080", "9191"), "Which port does config.toml set?", "9191"),
]


def run(task: str, project: Path, environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    command = ["unshare", "-rn", Path(sys.executable).with_name("inhouse"), "run", task, "--model", model]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)


model = os.environ.get("MODEL", "smollm2-1.7b")
for number in map(int, sys.argv[1:]) if sys.argv[1:] else range(len(CASES)):
    told, config, asked, wanted = CASES[number]
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        environment = home_with_models(Path(scratch, "home"))
        project.mkdir()
        (project / "config.toml").write_text(CONFIG)
        run(told, project, environment)
        (project / "config.toml").write_text(config)
        second = run(asked, project, environment)
        outcome = second.stdout if asked.endswith("?") else "".join(file.read_text() for file in project.iterdir())
        print(number, "right" if wanted in outcome else f"WRONG\n{second.stderr}", repr(outcome[:100]), flush=True)
