"""The way from the sandbox to package mirrors and granted hosts: a proxy in this process, behind a granted port."""

import atexit
import contextlib
import functools
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.rules.network import LOCALHOST, Address
from inhouse.agent.rules.policy import Policy
from inhouse.agent.sandbox.proxy.access import Access
from inhouse.hardware import scratch

PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("PIP_CERT", "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "CARGO_HTTP_CAINFO"),
)


@dataclass(frozen=True)
class Proxy:
    """What a sandbox needs to reach the mirrors and hosts. It is empty if there are none."""

    ports: tuple[int, ...] = ()
    readable: tuple[Path, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    refusals: deque[str] = field(default_factory=deque)
    """Why the latest requests got no answer from their hosts. pip, for one, says only that it found no package."""

    def explanation(self) -> str:
        """Return each of those reasons once."""
        return " ".join(dict.fromkeys(self.refusals.copy()))


def proxy_for(policy: Policy) -> Proxy:
    settings = policy.sandbox
    hosts = frozenset(() if settings.network else map(Address.of, settings.hosts))
    if not (policy.mirrors.urls or hosts):
        return Proxy()
    return _started(Access(policy.mirrors, tuple(policy.mirror_logins.items()), hosts, settings.network))


@functools.cache
def _started(access: Access) -> Proxy:
    """Start a proxy, which lasts as long as this process and serves every sandbox with the same access."""
    from inhouse.agent.sandbox.proxy.server import ProxyServer

    server = ProxyServer(access)
    threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    folder = stack.enter_context(scratch.watched_folder("inhouse-proxy-")).resolve()
    bundle = folder / "authorities.crt"
    bundle.write_text(server.authorities)
    port = server.server_address[1]
    variables = dict.fromkeys(PROXY_VARIABLES, f"http://{server.login}@127.0.0.1:{port}")
    variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join((*LOCALHOST, "0.0.0.0")))
    variables |= dict.fromkeys(TRUST_VARIABLES, str(bundle))
    return Proxy((port, *sorted(access.local_ports)), (folder,), variables, server.refusals)
