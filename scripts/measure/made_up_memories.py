"""Seeded memories that differ little but in their identifiers, as the notes of a large system do."""

import random
from collections.abc import Iterator

AREAS = ["billing", "checkout", "catalog", "shipping", "identity", "reporting", "inventory", "gateway", "ledger"]
AREAS += ["pricing", "loyalty", "fraud", "returns", "media", "routing", "tenancy", "audit", "export", "scheduler"]
THINGS = ["queue", "cache", "token", "batch", "shard", "lease", "cursor", "snapshot", "quota", "replica", "digest"]
VERBS = ["flush", "rotate", "merge", "resolve", "expire", "rebuild", "drain", "verify", "reserve", "compact"]
TROUBLES = ["is full", "has expired", "is locked by another worker", "was not found", "is out of date", "timed out"]
PEOPLE = ["Amara", "Bjorn", "Chen", "Dalia", "Emeka", "Farah", "Goran", "Hana", "Ivo", "Jun"]


def made_up(seed: int = 0) -> Iterator[tuple[str, str]]:
    """Yield endless pairs of a memory and a query that gives its identifier."""
    pick = random.Random(seed)
    used = set()
    while True:
        area, thing, verb, trouble, person = map(pick.choice, (AREAS, THINGS, VERBS, TROUBLES, PEOPLE))
        number = pick.randrange(1000, 100_000)
        code = f"E{number}"
        ticket = f"OPS-{number}"
        host = f"node-{number}"
        function = f"{verb}_{area}_{thing}"
        variable = f"{area}_{thing}_LIMIT".upper()
        key, memory, query = pick.choice(
            [
                (code, f"Error {code} from {area} means that the {thing} {trouble}.", f"I keep getting {code}"),
                (ticket, f"{ticket} was closed after {person} made {area} {verb} its {thing}.", f"What was {ticket}?"),
                (host, f"The host {host} holds the {area} {thing}; ask {person} first.", f"Can I reboot {host}?"),
                (function, f"{function} must not be called while the {thing} {trouble}.", f"Refactor {function}"),
                (variable, f"{variable} may be raised to {number} at most.", f"Change {variable}"),
            ]
        )
        if key not in used:
            used.add(key)
            yield memory, query
