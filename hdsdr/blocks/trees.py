"""Summaries are arrays, or lists, tuples and dataclasses of summaries."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from hdsdr.backend.arrays import Array, namespace


def tree_map(function: Callable[..., Array], tree: Any, *others: Any) -> Any:
    """Apply `function` to the corresponding arrays of summaries that share one structure."""
    if isinstance(tree, tuple | list):
        parts = [tree_map(function, *leaves) for leaves in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    if is_dataclass(tree) and not isinstance(tree, type):
        names = [field.name for field in fields(tree)]
        values = (tuple(getattr(one, name) for name in names) for one in (tree, *others))
        return replace(tree, **dict(zip(names, tree_map(function, *values), strict=True)))
    return function(tree, *others) if hasattr(tree, "shape") else tree


def tree_add(first: Any, second: Any) -> Any:
    return tree_map(operator.add, first, second)


def tree_concat(trees: Sequence[Any], axis: int) -> Any:
    if len(trees) == 1:
        return trees[0]
    return tree_map(lambda *parts: namespace(parts[0]).concat(parts, axis=axis), *trees)
