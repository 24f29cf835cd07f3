"""Signatures on a manifest, made and checked by OpenSSH."""

import re
import subprocess
import tempfile
from pathlib import Path

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem, UsageProblem

NAMESPACE = "inhouse-bundle"


def require_key(key: Path) -> None:
    """Try the key out now, since the real signature comes only once the whole bundle has been written."""
    if _keygen("-l", "-f", key).returncode:
        raise UsageProblem(f"{key} is not an SSH key.", "Name one, or make one with: ssh-keygen -t ed25519")
    sign(b"", key)


def sign(manifest: bytes, key: Path) -> bytes:
    result = _keygen("-Y", "sign", "-n", NAMESPACE, "-f", key, given=manifest)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        remedy = "Name a private key and give its passphrase, or name one that ssh-agent holds."
        raise Problem(f"{key} did not sign the bundle: {reason}", remedy)
    return result.stdout


def signer(manifest: bytes, signature: bytes, signers: Path) -> str:
    """Return who signed the manifest, of those in `signers`: OpenSSH's list of allowed signers, or public keys."""
    lines = [line.strip() for line in signers.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    if not any(re.search(r"(ssh|ecdsa|sk)-\S+\s+AAAA", line) for line in lines):
        raise UsageProblem(f"{signers} holds no SSH public key.", "Name the signer's, whose name ends in .pub.")
    if not signature.strip():
        raise Problem(f"The bundle is not signed, so not by anyone in {signers}.", "Have it made again with --sign.")
    with tempfile.TemporaryDirectory() as folder:
        signed = Path(folder, "signature")
        signed.write_bytes(signature)
        allowed = Path(folder, "signers")
        allowed.write_text("".join(f"{_named(line)}\n" for line in lines), "utf-8")
        common: tuple[str | Path, ...] = ("-n", NAMESPACE, "-s", signed)
        for name in _keygen("-Y", "find-principals", "-f", allowed, "-s", signed).stdout.decode().splitlines():
            if not _keygen("-Y", "verify", *common, "-f", allowed, "-I", name, given=manifest).returncode:
                return name
        checked = _keygen("-Y", "check-novalidate", *common, given=manifest)
    remedy = "Do not install it until you have asked whoever made it."
    if checked.returncode:
        raise Problem("The bundle's signature is not one of its manifest.", remedy)
    key = checked.stdout.decode().strip().rpartition(" with ")[2]
    raise Problem(f"The bundle has the wrong signer: {signers} does not allow its {key}.", remedy)


def _named(line: str) -> str:
    """Return the line as one of a list of allowed signers. A bare public key is named by its comment."""
    kind, *rest = line.split() or [""]
    if kind.startswith(("ssh-", "ecdsa-", "sk-")) and rest and rest[0].startswith("AAAA"):
        words = re.findall(r"[\w@.+-]+", " ".join(rest[1:]))  # Other signs have a meaning in such a list.
        return f"{'-'.join(words) or 'unnamed'} {kind} {rest[0]}"
    return line


def _keygen(*arguments: str | Path, given: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    programs.require("ssh-keygen", purpose="A signature")
    program = programs.outside_workspace("ssh-keygen") or "/usr/bin/ssh-keygen"
    return subprocess.run([program, *arguments], input=given, capture_output=True)
