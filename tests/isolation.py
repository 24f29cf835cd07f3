"""The only place where a test may plant an attempt to leave: a namespace from which nothing can be reached."""

import os

from inhouse.hardware import bubblewrap

NOWHERE, NO_NAME = "192.0.2.1", "planted.invalid"
"""Reserved for documents and tests."""
ONLY_LOOPBACK = """[ "$(sed -n 's/^ *\\(.*\\):.*/\\1/p' /proc/net/dev)" = lo ] && exec "$@" """


def isolated(command, folder):
    """As a user with no privilege. The host's resolvers listen in /run, whose sockets would cross the namespace."""
    (resolver := folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions attempts:1 timeout:1\n")
    own = os.path.realpath("/etc/resolv.conf")
    fence = ["--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--unshare-net"]
    files = ["--dev-bind", "/", "/", "--tmpfs", "/run", *["--ro-bind", resolver, own] * os.path.exists(own)]
    return [bubblewrap.program(), *fence, "--die-with-parent", *files, "sh", "-c", ONLY_LOOPBACK, "sh", *command]
