"""Which of the columns that the user did not name are data, and which are about the subjects."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from hdsdr.design.headers import UNITS, VARIABLES, stamp
from hdsdr.tables.spelling import listed
from hdsdr.tables.table import Table

EDGE = 8  # columns at either end of a table, where identifiers and notes stand
SPECTRUM = 20  # a shorter numbered run, such as IL2, IL6 and IL10, is just some of the variables
ROW_NAMES = re.compile(r"row ?names?")
SUBJECTS = re.compile(rf"(.* )?id|(subject|sample|{ROW_NAMES.pattern})( (no|number|name))?")
OTHER_VISIT = re.compile(
    r"(^| )\d|^#|^(base(line)?|pre|post|before|after|start|end|final|nan|n/a|inf(inity)?)\b"
)


def data_columns(
    table: Table, taken: Collection[int], option: str, timed: bool | None
) -> list[int]:
    """The columns to analyse if `option` does not name them. `timed` is as in `read_curves`."""
    free = table.free(taken)
    if table.heading is not None:
        return free
    _check_headers(table, free)
    numbers = [c for c in free if table.holds_numbers(c) and not _is_identifier(table, c)]

    # Headers that differ only in their time stand alone, and so does a long spectrum.
    runs = _runs(table, free)
    times = [run for key, run in runs.items() if _is_timed(*key) and 10 * len(run) > len(free)]
    times = times if option == "measurements" else []
    run = max(times or runs.values(), key=len, default=[])
    others = sorted(set(numbers).difference(run))
    rivals = [table.names[x[0]] for x in times or runs.values() if len(x) == len(run)]
    if timed is not False and rivals[1:] and (times or len(run) * len(rivals) > len(numbers) / 2):
        raise ValueError(
            f"{table.origin} has several sets of measurements, starting at {listed(rivals)}; pick "
            "one with the value or measurements option, or transpose if the columns are subjects"
        )
    if times or len(run) > (max(SPECTRUM - 1, 4 * len(others)) if timed is False else len(others)):
        _check_strays(table, run, others, option)
        return run

    # Otherwise all numbers are data. If times are needed, the caller has a better refusal.
    if not timed:
        _check_edges(table, sorted(run + others), option)
    return sorted(run + others)


def run_named(table: Table, taken: Collection[int], value: str) -> list[int]:
    runs, wanted = _runs(table, table.free(taken)), set(_words(value).split())
    if len(found := [run for (_, name), run in runs.items() if wanted <= set(name.split())]) != 1:
        raise ValueError(
            f"{table.origin} has no single set of columns such as '{value}_1', '{value}_2'; "
            "a long table needs the subject, time and value options together"
        )
    return found[0]


def find_subjects(table: Table, used: Collection[int]) -> list[int]:
    """The unused column whose header says that it names the subjects, or whose labels do."""
    if table.heading is not None:
        return [0]
    free = table.free(used)
    named = [column for column in free if names_subjects(table.names[column])]
    # Row names are always distinct, so they would hide the repeated subjects of a long table.
    named = [c for c in named if not ROW_NAMES.fullmatch(_words(table.names[c]))] or named
    others = [c for c in free[:EDGE] if not table.holds_numbers(c) or _is_identifier(table, c)]
    for column in named or sorted(others, key=lambda column: not table.names[column]):
        if (cells := table.cells(column)).is_unique and not cells.hasnans:
            return [column]
    return named[:1] or [0] * (0 in others and table.cells(0).nunique() > 0.8 * len(table.frame))


def runs_down(table: Table, timed: bool) -> bool:
    """Whether the first column plainly lists variables or times, and the others are subjects."""
    header, cells = _words(table.names[0]), table.cells(0)
    if VARIABLES.fullmatch(re.sub(r" ?(id|name|symbol)$", "", header)):
        return table.kinds[0] != "f" and cells.nunique() > 0.8 * len(cells)
    across = any(_is_timed(*key) for key in _runs(table, table.free(())[:EDGE]))
    columns = [0] if across else table.free(())
    for column in sorted(
        {*columns[:3], columns[-1]}, key=lambda c: not UNITS.search(_words(table.names[c]))
    ):
        cells, header = table.cells(column), _words(name := table.names[column])
        stamps = [found for cell in cells.iloc[:3] if (found := stamp(str(cell)))]
        if len(stamps) < 3 or not cells.is_unique or names_subjects(name):
            continue
        spelled = all(x.kind != "number" or UNITS.search(x.words) for x in stamps)
        rising = table.kinds[column] in "fiu" and cells.is_monotonic_increasing
        plain = spelled or (rising and (header in ("t", "nm") or UNITS.search(header)))
        if plain and timed and column == 0 and not across:
            return True
        numbered = _counts_rows(table, 0) or not (name or np.any(cells % 1)) if rising else True
        vague = timed and column == 0 and not across and not numbered
        if plain or vague:
            raise ValueError(
                f"{table.column(column)} runs like times. If the other columns are subjects, give "
                "the transpose option, with this column as the time; if not, say --no-transpose"
            )
    return False


def names_subjects(name: str) -> bool:
    return bool(SUBJECTS.fullmatch(_words(name)))


def _words(name: str) -> str:
    """`PatientID`, `patient.id` and `Patient ID` alike."""
    return re.sub(r"(?<=[a-z])(?=I[Dd]$)|(?<=SUBJ)|[-_.( )]+", " ", name).strip().casefold()


def _is_timed(kind: str, words: str) -> bool:
    return kind != "number" or words in ("", "t") or bool(UNITS.search(words))


def _is_identifier(table: Table, column: int) -> bool:
    if EDGE <= column < len(table.names) - EDGE:
        return False
    name = table.names[column]
    return not name or names_subjects(name) or _counts_rows(table, column)


def _counts_rows(table: Table, column: int) -> bool:
    """Whole numbers, each once, with few gaps."""
    values = table.cells(column).to_numpy(float) if table.kinds[column] in "fiu" else np.zeros(0)
    if len(values) < 5 or np.any(values[:EDGE] % 1):
        return False
    return bool((steps := np.diff(np.sort(values))).min() >= 1 and np.mean(steps == 1) >= 0.8)


def _runs(table: Table, free: Sequence[int]) -> dict[tuple[str, str], list[int]]:
    """The sets of two or more columns of numbers whose names differ only in a number or date."""
    runs = defaultdict(list)
    for column in free:
        if found := stamp(table.names[column]):
            runs[found[:2]].append(column)
    # Text in a run of bare times is a mistake to report, but note1 and note2 are not data.
    numeric = [key for key in runs if not key[1] or any(map(table.holds_numbers, runs[key][:EDGE]))]
    return {key: runs[key] for key in numeric if runs[key][1:]}


def _check_edges(table: Table, columns: Sequence[int], option: str) -> None:
    """Refuse a first or last column whose numbers are coarser than most: they may be labels."""

    def coarseness(column: int) -> int:
        values = table.numbers([column])
        if np.any(values % 1 > 0) or (levels := len(np.unique(values))) == 1:
            return 0
        if option == "predictors":  # for which codes are fair, but not serial numbers
            return 1 + (column == 0 and levels == len(values))
        return 1 + (levels**2 <= len(values))

    if len(columns) < 3:
        return
    usual = np.median([coarseness(column) for column in columns[:: 1 + len(columns) // 32]])
    for column in (columns[0], columns[-1]):
        if coarseness(column) > usual + (option == "predictors"):
            raise ValueError(
                f"{table.column(column)} has whole numbers unlike the rest, and may be a label or "
                f"a covariate; exclude it, or name the columns with the {option} option"
            )


def _check_strays(table: Table, run: Sequence[int], others: Sequence[int], option: str) -> None:
    """Refuse to leave out a column amid the run, or one named like week_4 beside day_7."""

    def stem(name: str) -> str | None:
        return UNITS.sub("", found.words).strip(" .") if (found := stamp(name)) else None

    first = table.names[run[0]]
    for column in others:
        name = table.names[column]
        beside = column in (run[0] - 1, run[-1] + 1) and option == "measurements"
        named_like = stem(name) == stem(first) or (beside and OTHER_VISIT.search(_words(name)))
        if run[0] < column < run[-1] or named_like:
            raise ValueError(
                f"column {name!r} may belong with {first!r} and the like, but is not named like "
                f"them; rename it, exclude it, or name the columns with the {option} option"
            )


def _check_headers(table: Table, free: Sequence[int]) -> None:
    """Only row names, on the left, may go without a header: elsewhere a row has slipped."""
    start = next((column for column, name in enumerate(table.names) if name), 0)
    for column in free:
        if column > start and not table.names[column] and table.holds_numbers(column):
            cells = table.cells(column).dropna()
            raise ValueError(
                f"row {cells.index[0]} has {cells.iloc[0]} in column {column + 1}, which has no "
                "header; name that column, or look for a stray separator in the row"
            )
