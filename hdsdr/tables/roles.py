"""Which of the columns that the user did not name are data, and which are about the subjects."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from hdsdr.tables.spelling import listed
from hdsdr.tables.table import Names, Table
from hdsdr.tables.times import UNITS, Stamp, stamp

_UNITS_OF_STUDY = "subject|subj|patient|participant|person|individual|child|animal|mouse|chick"
SUBJECT = re.compile(rf"({_UNITS_OF_STUDY}|sample|(?=id))( ?(id|no|nr|num|number|code|name))?")
IDENTIFIER = re.compile(
    rf"{SUBJECT.pattern}|(.* )?(id|no|nr|code)|id .*|[psu]id|u?subjid|seqn|#|name|index|obs|case"
    r"|record|row( ?(names?|number))?|rat|unit|run|rep|replicate"
)
COVARIATE = re.compile(
    r"(age|dose)( .*)?|sex|gender|group|treatment|trt|arm|condition|class|label|diet|batch|block"
    r"|plate|site|cent(er|re)|cohort|cage|litter|family|fold|year|month|week|day|date|time|visit"
    r"|response|target|outcome"
)
SPOILT = re.compile(r"#.+|-?inf(inity)?|nan|n/?a", re.IGNORECASE)  # a header that was a formula
TIME_LIKE = re.compile(r"(^| )\d")  # such as "about 8" or "30min"
END_VISIT = re.compile(
    r"(.* )?(base|baseline|bl|pre|before|start|initial|birth|post|after|end|final|follow ?up)"
)
LEADING = 8  # columns at the left edge, where identifiers stand
SPECTRUM = 20  # a shorter numbered run, such as IL2, IL6 and IL10, is just some of the variables


def words(name: str) -> str:
    """`PatientID`, `patient.id` and `Patient ID` alike."""
    return re.sub(r"(?<=[a-z])(?=I[Dd]$)|[-_.( )]+", " ", name).strip().casefold()


def names_identifier(name: str) -> bool:
    return not name or bool(IDENTIFIER.fullmatch(words(name)))


def is_identifier(table: Table, column: int) -> bool:
    """By its name, or because it counts the rows."""
    if names_identifier(table.names[column]):
        return True
    # Row numbers stand at an edge, and looking at every column of a wide table would be slow.
    if table.kinds[column] not in "fiu" or LEADING <= column < len(table.names) - 2:
        return False
    values = table.cells(column).to_numpy(float)
    counts = len(values) > 4 and np.ptp(values) == len(values) - 1 and not np.any(values % 1)
    return bool(counts and len(np.unique(values)) == len(values))


def find_subjects(table: Table, used: Collection[int]) -> int | None:
    """The unused column that names the subjects, or was meant to and has repeats."""
    free = [column for column in range(len(table.names)) if column not in used]
    named = [column for column in free if SUBJECT.fullmatch(words(table.names[column]))]
    others = [c for c in free[:LEADING] if table.kinds[c] == "O" or is_identifier(table, c)]
    for column in named or sorted(others, key=lambda column: not table.names[column]):
        if len(table.labels(column)[1]) == len(table.frame):
            return column
    if not named and others[:1] == [0] and len(table.labels(0)[1]) > 0.8 * len(table.frame):
        return 0
    return named[0] if named else None


def data_columns(
    table: Table,
    taken: Collection[int],
    option: str,
    chosen: Names,
    value: str | None = None,
    *,
    curve: bool = False,
) -> list[int]:
    """The columns `chosen` by `option`; else a numbered run; else all that hold variables.

    `value` picks one of several runs. A `curve` needs times, so it takes a run more readily.
    """
    if chosen is not None:
        return [column for column in table.select(chosen) if column not in taken]
    free = [column for column in range(len(table.names)) if column not in taken]
    _check_headers(table, free)
    runs = _runs(table, free)
    if value is not None:
        return _run_named(table, runs, value)
    curves = option == "measurements"
    # Headers that are plainly times beat x1, x2, ..., unless they are lost among other names.
    timed = [run for key, run in runs.items() if _is_timed(*key) and 10 * len(run) > len(free)]
    candidates = timed if curves and timed else list(runs.values())
    longest = max(candidates, key=len, default=[])
    others = [c for c in sorted(set(free).difference(longest)) if _is_variable(table, c)]
    if not (first := longest and stamp(table.names[longest[0]])):
        return others
    rivals = [run for run in candidates if run is not longest and len(run) == len(longest)]
    if curves and rivals and (timed or 2 * sum(map(len, rivals)) > len(others)):
        starts = listed([table.names[run[0]] for run in (longest, *rivals)])
        raise ValueError(
            f"{table.origin} has several sets of measurements, starting at {starts}; pick one "
            "with the value option, or name the columns with the measurements option"
        )
    alone = len(longest) >= (len(others) + 1 if curve else max(SPECTRUM, 4 * len(others) + 1))
    if (curves and timed) or alone:
        _check_strays(table, longest, first, others, option)
        return longest
    return sorted(longest + others)


def _is_timed(kind: str, name: str) -> bool:
    return kind != "number" or name in ("", "t") or bool(UNITS.search(name))


def _runs(table: Table, free: Sequence[int]) -> dict[tuple[str, str], list[int]]:
    """The sets of two or more columns of numbers whose names differ only in a number or date."""
    runs = defaultdict(list)
    for column in free:
        if found := stamp(table.names[column]):
            runs[found[:2]].append(column)
    return {key: run for key, run in runs.items() if _is_run(table, key[1], run[:9])}


def _check_strays(
    table: Table, run: Sequence[int], first: Stamp, others: Sequence[int], option: str
) -> None:
    """Refuse to leave out a column amid the run, or one named like week_4 beside day_7."""

    def stem(found: Stamp | None) -> str | None:
        return UNITS.sub("", found.words).strip(" .") if found else None

    for column in others:
        name = table.names[column]
        amid = run[0] < column < run[-1]
        beside = column in (run[0] - 1, run[-1] + 1) and option == "measurements"
        beside = beside and bool(END_VISIT.fullmatch(words(name)) or TIME_LIKE.search(words(name)))
        if amid or beside or stem(stamp(name)) == stem(first) or SPOILT.fullmatch(name):
            raise ValueError(
                f"column {name!r} may belong with {table.names[run[0]]!r} and the "
                f"like, but is not named like them; rename it, exclude it, or name the columns "
                f"with the {option} option"
            )


def _is_run(table: Table, name: str, start: Sequence[int]) -> bool:
    # Text in a run of bare times is a mistake to report, but note1 and note2 are not data.
    return len(start) > 1 and (not name or any(map(table.holds_numbers, start)))


def _run_named(table: Table, runs: dict[tuple[str, str], list[int]], value: str) -> list[int]:
    wanted = set(words(value).split())
    found = [run for (_, name), run in runs.items() if wanted <= set(name.split())]
    if len(found) != 1:
        raise ValueError(
            f"{table.origin} has no single set of columns such as '{value}_1', '{value}_2'; "
            "a long table needs the subject, time and value options together"
        )
    return found[0]


def _is_variable(table: Table, column: int) -> bool:
    if COVARIATE.fullmatch(words(table.names[column])) or is_identifier(table, column):
        return False
    return table.holds_numbers(column) and column not in table.empty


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
