"""Progress on standard error, for work that turns out to be long."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

DELAY = 2.0  # seconds of silence


def with_progress(items: Iterable[Item], total: int, label: str, show: bool) -> Iterable[Item]:
    if not show or total < 2:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=DELAY, leave=False)
