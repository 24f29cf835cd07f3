"""The only place where a test may plant an attempt to leave: a namespace from which nothing can be reached."""

import os

from inhouse.hardware import bubblewrap

NOWHERE = "192.0.2.1"
NO_NAME = "planted.invalid"
"""This address and this name are reserved for documents and tests."""
ONLY_LOOPBACK = """[ "$(sed -n 's/^ *\\(.*\\):.*/\\1/p' /proc/net/dev)" = lo ] && exec "$@" """


def isolated(command, folder):
    """Return a command line that runs `command` with no network, as a user with no privilege.

    It gets an empty /run, since the host's resolvers listen there and their sockets would cross the namespace.
    """
    (resolver := folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions attempts:1 timeout:1\n")
    own = os.path.realpath("/etc/resolv.conf")
    namespaces = ["--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--unshare-net"]
    files = ["--dev-bind", "/", "/", "--tmpfs", "/run"]
    if os.path.exists(own):
        files += ["--ro-bind", resolver, own]
    return [bubblewrap.program(), *namespaces, "--die-with-parent", *files, "sh", "-c", ONLY_LOOPBACK, "sh", *command]
