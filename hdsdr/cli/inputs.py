"""From options, which are text, to the arguments of the library."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import hdsdr
from hdsdr.backend.devices import empty_on
from hdsdr.basis import of_kind
from hdsdr.cli.output import attributes

FILE_OPTIONS = "labels transpose sheet decimal encoding missing skip_rows"
TABLE_OPTIONS = f"{FILE_OPTIONS} subject exclude where drop_incomplete"
CURVE_OPTIONS = "group design covariates time value curve measurements timed"


def picked(options: Namespace, names: str) -> dict[str, Any]:
    """The options of those names that were given."""
    values = {name: getattr(options, name) for name in names.split()}
    return {name: value for name, value in values.items() if value is not None}


def read(reader: str, options: Namespace, names: str, **more: Any) -> Any:
    empty_on(options.device or "cpu")  # a missing GPU is reported before a long read
    return getattr(hdsdr.tables, reader)(
        options.file, **picked(options, f"{TABLE_OPTIONS} {names}"), **more
    )


def read_curves(options: Namespace, names: str = "") -> tuple[Any, dict[str, Any]]:
    """The table, with its Y bound for the chosen device, and what was read as JSON fields."""
    curves = read("read_curves", options, f"{CURVE_OPTIONS} {names}")
    n, p = curves.Y.shape[-2:]
    fields = {"n": n, "p": p} | attributes(curves, "columns left_out dropped")
    return replace(curves, Y=hdsdr.stream(curves.Y, device=options.device)), fields


def basis_request(options: Namespace, default: str) -> tuple[str, str]:
    """The kind of basis and its size, as typed."""
    text = options.basis or (f"polynomial:{options.degree}" if options.degree else default)
    kind, _, size = text.partition(":")
    if (kind := kind.lower()) not in (
        ("polynomial", "spline", "fourier") if size else ("auto", "visits")
    ):
        raise ValueError(
            f"--basis must be auto, visits, or like spline:8 or fourier:7, not {text!r}"
        )
    if options.period is not None and kind != "fourier":
        raise ValueError("--period needs a Fourier basis, such as --basis fourier:7")
    return kind, size


def requested_basis(kind: str, size: str, times: np.ndarray, period: float | None) -> Any:
    if not size:
        return kind
    times = times if times.ndim == 1 else np.unique(times[np.isfinite(times)])
    return of_kind(kind, times, whole_number(size, "the degree or size"), period)


def whole_number(text: str, what: str) -> int:
    if not text.strip().isdecimal():
        raise ValueError(f"{what} must be a whole number, not {text!r}")
    return int(text)


def typed_matrix(text: str | None, option: str) -> np.ndarray | None:
    if text is None:
        return None
    try:
        return np.array([row.replace(",", " ").split() for row in text.split(";")], dtype=float)
    except ValueError:
        raise ValueError(f'{option} needs equal rows of numbers, as "1,3;2,2": {text!r}') from None


def stored_matrix(path: str) -> np.ndarray:
    try:
        if (file := Path(path).expanduser()).suffix.lower() == ".npy":
            return np.load(file)
        return np.loadtxt(file, delimiter=",", ndmin=2, encoding="utf-8-sig")
    except (ValueError, EOFError) as error:
        message = f"{path} must be a .npy file, or numbers and commas with no header: {error}"
        raise ValueError(message) from error
