"""Tables of results, as Markdown."""

import os
from pathlib import Path

import numpy as np

RESULTS = Path(os.environ.get("HDSDR_RESULTS", Path(__file__).parent / "results"))


def cell(value):
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if 0 < abs(value) < 1e-3:
        return f"{value:.0e}"
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def markdown(rows):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[cell(row.get(name, "")) for name in columns] for row in rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def write(name, rows):
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.md").write_text(markdown(rows) + "\n", encoding="utf-8")
