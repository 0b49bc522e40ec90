"""How a delimited table is written: its separator, its header row and its decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

MAX_TITLE_ROWS = 200
SAMPLE_ROWS = 500  # the rows that the format is taken from
SEPARATORS = ",;\t| "
FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0}
MISSING = ("", "-", "nan", "na", "n/a", "#n/a", "null", "none")
NUMBER = r"[-+−]?(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?"

_NUMBER = re.compile(rf"{NUMBER}|{'|'.join(FLAGS)}", re.IGNORECASE)
_VALUE = re.compile(rf"[-+−]?[.,]?\d[-+\d.,:/ etz]*|{'|'.join(FLAGS)}", re.IGNORECASE)  # or a date
_FRACTION = re.compile(r"[-+−]?\d*([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line: int  # the one that it ends on
    cells: list[str]


class TableFormat(NamedTuple):
    separator: str
    names: list[str]  # empty names where there is no header
    skip: int  # the lines above the data
    width: int  # of the widest of the first rows, which may end in separators
    decimal: str | None  # None where the first rows do not show it
    units: tuple[str, ...] = ()  # from a row below the header


def read_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty, as far as a quote that never ends."""
    if separator == " ":
        lines = (line.expandtabs().lstrip("# ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(reader.line_num, cells)


def first_lines(text: str) -> list[str]:
    return [line[0] for line in islice(re.finditer(".*\n?", text), MAX_TITLE_ROWS + SAMPLE_ROWS)]


def find_format(lines: list[str], wanted: Collection[str], decimal: str | None) -> TableFormat:
    """The separator is the one that yields a `wanted` name, and then the most numbers."""
    known = {name.casefold() for name in wanted if not name.isdecimal()}
    text = "".join(lines)
    absent = [each for each in SEPARATORS[:-1] if each not in text]  # These all read alike.
    readings = {each: list(read_rows(lines, each)) for each in SEPARATORS if each not in absent[1:]}
    separator = max(readings, key=lambda separator: _rank(readings[separator], known, separator))
    names, skip = _find_header(readings[separator], known, separator)
    rows = [row for row in readings[separator] if row.line > skip]
    units: list[str] = []
    if rows and len(names) > 1 and _is_words(rows[0].cells):
        skip, units = rows.pop(0)
    width = max([len(names), *(len(row.cells) for row in rows)])
    marks = (decimal_mark(row.cells, separator) for row in rows)
    decimal = decimal or next(filter(None, marks), None)
    return TableFormat(separator, names, skip, width, decimal, tuple(units))


def is_message(line: str, form: TableFormat) -> bool:
    """A line of words alone, such as a repeated header, or a wordy one of the wrong width."""
    rows = [] if line.count('"') % 2 else list(read_rows([line], form.separator))
    if not rows or all(cell.lower() in MISSING for cell in rows[0].cells):
        return False
    cells = rows[0].cells
    words = [not _is_data(cell) for cell in cells]
    fits = len(_trim(cells)) <= len(form.names) <= len(cells)
    wordy = words[0] or 2 * sum(words) > len(words)
    return _is_words(cells) or cells[0].endswith(":") or (wordy and not fits)


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that most cells show beyond doubt, if any does."""
    fractions = filter(None, map(_FRACTION.fullmatch, cells))
    marks = [found[1] for found in fractions if not is_doubtful(found[0], separator)]
    return max(".,", key=marks.count) if marks else None


def is_doubtful(cell: str, separator: str) -> bool:
    """1,234 may be a thousand times 1.234. After commas or spaces, a point is decimal."""
    return bool(_THOUSANDS.fullmatch(cell)) and not (separator in ", " and "." in cell)


def _rank(rows: list[Row], known: set[str], separator: str) -> tuple[bool, bool, int, int]:
    """A known name is no evidence for spaces, which also part the words of titles and names."""
    named = separator != " " and any(len(row.cells) > 1 and _matches(row, known) for row in rows)
    cells = [cell for row in rows for cell in row.cells if cell]
    numbers = sum(map(bool, map(_NUMBER.fullmatch, cells)))
    return numbers > 0, named, numbers, -len(cells)


def _find_header(rows: list[Row], known: set[str], separator: str) -> tuple[list[str], int]:
    """The names, and the lines to skip. A header has a known name, or the width of the data."""
    shapes = [tuple(map(_is_data, _trim(row.cells))) for row in rows]
    usual = Counter(filter(any, shapes)).most_common(1)
    first = shapes.index(usual[0][0]) if usual else len(rows)
    width = len(usual[0][0]) if usual else 0

    def rank(row: Row) -> tuple[bool, bool, int, bool, int]:
        names, matches = _names(row), _matches(row, known)
        words = _is_words(name for name in names if name.casefold() not in known)
        return bool(matches), words, matches, len(names) == width, sum(map(bool, names))

    def is_header(index: int, row: Row) -> bool:
        spare = len(_names(row)) - width  # any sentence has more words than the data have columns
        fits = spare == 0 or (spare > 0 and separator != " ")
        return bool(_matches(row, known)) or (index < first and fits and _is_words(row.cells))

    if headers := [row for i, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if is_header(i, row)]:
        header = max(headers, key=rank)
        return _names(header), header.line
    widest = max((len(shape) for shape in shapes[first:] if shape[0]), default=width)
    return [""] * max(widest, 1), rows[first - 1].line if first else 0


def _matches(row: Row, known: set[str]) -> int:
    return len(known & {name.casefold() for name in _names(row)})


def _is_data(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell)) or cell.lower() in MISSING


def _is_words(cells: Iterable[str]) -> bool:
    return not any(map(_VALUE.fullmatch, cells))


def _names(row: Row) -> list[str]:
    return _trim([row.cells[0].lstrip("#\ufeff "), *row.cells[1:]])  # numpy writes "# a,b"


def _trim(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]
