"""What the tests and the benchmarks share."""

import pytest

from hdsdr.backend.devices import gpu_names


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_names():
        pytest.skip("needs CuPy and a GPU")
