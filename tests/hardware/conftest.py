from tests.hardware.search_path import install

__all__ = ["install"]
