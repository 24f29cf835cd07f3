"""Following `$ref` within one schema. Nothing is ever fetched."""

import contextlib
from collections.abc import Mapping
from typing import Any

import referencing
from referencing.jsonschema import specification_with

from inhouse.serving.chat import Schema
from inhouse.serving.grammar.schema.keywords import Draft


class References:
    """Resolves the references within one schema.

    A faulty schema can make the library fail in any way, so every error is caught.
    """

    def __init__(self, root: object, draft: Draft) -> None:
        specification = specification_with(draft.validator.META_SCHEMA["$schema"])
        resource = specification.create_resource(root)
        base = ""
        with contextlib.suppress(Exception):
            base = "" + (resource.id() or "")
        registry: referencing.Registry[Any] = referencing.Registry().with_resource(base, resource)
        try:
            registry = registry.crawl()
        except Exception:  # Otherwise it would be tried again at each reference that is not a plain pointer.
            registry = referencing.Registry().with_resource(base, referencing.Resource.opaque(root)).crawl()
        self._resolver = registry.resolver(base)
        self._scopes: dict[int, Any] = {}
        pending = [(root, self._resolver)]
        while pending:
            node, resolver = pending.pop()
            if isinstance(node, Mapping):
                if node is not root and isinstance(node.get("$id", node.get("id")), str):
                    with contextlib.suppress(Exception):
                        resolver = resolver.in_subresource(specification.create_resource(node))
                self._scopes[id(node)] = resolver
                node = list(node.values())
            if isinstance(node, list):
                pending += [(child, resolver) for child in node]

    def target(self, schema: Schema) -> object:
        """Return what the schema's `$ref` points to, or None if it leads nowhere within the root."""
        try:
            return self._scopes.get(id(schema), self._resolver).lookup(schema["$ref"]).contents
        except Exception:
            return None
