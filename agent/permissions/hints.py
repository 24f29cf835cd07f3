"""Explaining a failure that looks like the sandbox's doing, so that the model does not try to fix the code for it."""

import re

from inhouse.agent.sandbox import Sandbox

NO_NETWORK = re.compile(
    "(?i)network is unreachable|could(?: not|n't) resolve|name resolution|name or service not known|EAI_AGAIN"
    "|ENOTCACHED|network (?:was|is|connectivity is) disabled"
)
NO_HOST = re.compile(r"(?i)docker daemon|(?:docker|podman)\.sock|connect to (?:\w+ scope )?bus|not been booted with")
NO_WRITING = re.compile("Read-only file system|EROFS")
NO_ACCESS = re.compile(
    "Permission denied|PermissionError|Operation not permitted|EACCES|unsupported file type|resource busy"
)
NAMES_A_PATH = re.compile(r"""[ '"]/""")


def sandbox_hint(sandbox: Sandbox, output: str) -> str:
    """Return a note on why a command failed, or an empty string if its output does not point to the sandbox."""
    if sandbox.tier.name == "none":
        return ""
    workspace = sandbox.workspace
    refusals = [line for line in output[-4000:].splitlines() if NO_ACCESS.search(line)]
    secret_files = [path for path in sandbox.protected.hidden if path not in workspace.hidden]
    for path in sandbox.protected.hidden:
        if any(path.name in line for line in refusals):
            return f"[The sandbox hides {path.name}. {workspace.restriction(path).why}]"
    if NO_HOST.search(output):
        why = "cannot reach the host's services"
    elif NO_NETWORK.search(output) and not workspace.policy.sandbox.network:
        why = "has no network"
    elif NO_WRITING.search(output) or (not sandbox.tier.protects_workspace and any(map(NAMES_A_PATH.search, refusals))):
        why = "lets a command change only the project's own files, and not .git or what the rules protect"
    elif secret_files and any(line.rstrip().endswith(("denied", "PermissionError")) for line in refusals):
        example = secret_files[0].name
        return f"[The sandbox hides secret files such as {example}. If this needs one, the user's rules must allow it.]"
    else:
        return ""
    return f"[The sandbox {why}. Only the user can allow more, or let a command run outside it.]"
