"""Independent tasks: on the active Dask cluster if there is one, and else here."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hdsdr.blocks.progress import with_progress


def run_tasks(
    function: Callable[[Any], Any], items: Sequence[Any], label: str, show: bool
) -> list[Any]:
    """`function` of each item, in order."""
    client = _active_client()
    if client is None:
        return list(with_progress(map(function, items), len(items), label, show))
    shared = client.submit(same, function, pure=False)  # travels once, and survives a lost worker
    futures = [client.submit(call, shared, item, pure=False) for item in items]
    return [future.result() for future in with_progress(futures, len(items), label, show)]


def _active_client() -> Any:
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def same(value: Any) -> Any:
    return value


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
