"""inhouse doctor --test"""

import asyncio
from collections.abc import Mapping

from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.runtime.bench.selftest.report import Finding
from inhouse.runtime.bench.selftest.run import HostTest
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.daemon.link import ask_all
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner

REPORT = "host-report.json"


def check_host(flags: Mapping[str, object], *, as_json: bool) -> int:
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    if any(daemon["engines"] for daemon in ask_all(paths, "status")):
        raise Problem("A model is loaded, which would spoil the figures.", "Run: inhouse stop")
    provisioner = Provisioner(paths, settings, probe(), terminal, may_download=False)
    # With an endpoint set, the setting names a model of that server's.
    choice = provisioner.choose(settings.model if flags["model"] or not settings.endpoint else None)
    provisioner.require_stored(choice)

    def show(name: str, finding: Finding) -> None:
        line = f"{name.capitalize():<13}{finding.outcome:<9}{finding.detail}"
        if as_json:
            terminal.note(line)
        else:
            terminal.result(line, "red" if finding.outcome == "failed" else "")

    report = asyncio.run(HostTest(provisioner, choice, show).run())
    file = paths.cache / REPORT
    replace_file(file, report.to_json().encode())
    if as_json:
        print(report.to_json(), end="")
    else:
        terminal.result(f"The report has no path, user name or text, so you can send it on: {file}", "bold")
    return Problem.exit_status if any(check.outcome == "failed" for check in report.checks.values()) else 0
