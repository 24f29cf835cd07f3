from tests.hardware.fake_nvml import nvml
from tests.hardware.search_path import install

__all__ = ["install", "nvml"]
