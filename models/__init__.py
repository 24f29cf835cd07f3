"""The catalog, model profiles, the store, downloads and conversion."""
