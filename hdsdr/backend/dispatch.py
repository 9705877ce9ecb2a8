"""The one place where a vendor's kernel replaces the generic one."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

VENDORS = {"numpy": "hdsdr.backend.lapack", "cupy": "hdsdr.backend.cuda"}


def kernel(generic: Function) -> Function:
    """Prefer the function of the same name in the vendor module for the first argument.

    A vendor function declines a case by returning `NotImplemented`.
    """

    @cache
    def tuned_for(array_type: type) -> Callable[..., Any] | None:
        vendor = VENDORS.get(array_type.__module__.partition(".")[0])
        return getattr(import_module(vendor), generic.__name__, None) if vendor else None

    @wraps(generic)
    def dispatch(first: Any, *args: Any, **options: Any) -> Any:
        tuned = tuned_for(first.__class__)
        result = NotImplemented if tuned is None else tuned(first, *args, **options)
        return generic(first, *args, **options) if result is NotImplemented else result

    return cast(Function, dispatch)
