"""Text tables: CSV and its relatives, with any line end."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from foxhunt.core.errors import DataError
from foxhunt.core.memory import byte_size, require_memory
from foxhunt.data.notes import Notes, quoted
from foxhunt.data.parsing.numerals import MISSING
from foxhunt.data.parsing.stamps import looks_like_stamp
from foxhunt.data.readers.files import LESS_DATA, MAX_LINE_BYTES
from foxhunt.data.readers.header import SEARCHED_LINES, Header, HeaderFinder, split
from foxhunt.data.roles import is_label_name
from foxhunt.data.table import Table, is_text, mask

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?"
_TYPES = (
    (re.compile(r"\d\.\d{1,5}E\+\d\d"), pa.string()),  # Perhaps an epoch that a spreadsheet has rounded.
    (re.compile(r"\d{10,19}"), pa.int64()),
    (re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"), pa.float64()),
    (re.compile(_ISO), pa.timestamp("ns")),
    (re.compile(_ISO + r"(Z|[-+]\d\d:?\d\d)"), pa.timestamp("ns", "UTC")),
)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|average|mean|highest|lowest)\b", re.IGNORECASE)


def to_utf8(content: bytes, label: str, encoding: str | None) -> bytes:
    """From the `encoding` that the user has named, or else from Unicode in any of its forms."""
    try:
        return content.decode(encoding or json.detect_encoding(content)).lstrip("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(
            f"{label}: the text is not {encoding or 'Unicode'}, or is truncated or corrupt ({error}). Name its "
            "encoding, as in --encoding cp1252 for western Windows or --encoding gbk for Chinese."
        ) from error


def read_delimited(content: bytes, label: str, notes: Notes, decimal: str | None, head_of: HeaderFinder) -> Table:
    """Columns whose first rows are plain numbers or ISO stamps are parsed at once. The rest stay text."""
    _check_text(content, label)
    starts, lines = list[int](), list[str]()
    for match in _LINE.finditer(content):
        if len(lines) == SEARCHED_LINES or match.start() > 4 * MAX_LINE_BYTES:
            break
        starts.append(match.start())
        lines.append(match[1].decode())
    head = head_of(lines, label)
    begin = starts[head.start]
    end, footers = _data_end(content, begin, head) if head.sample else (len(content), 0)
    # Libraries of returns stack tables under one header, each below a title, with no name for the column of stamps.
    stacked = rb"\r?\n\s*\n *([A-Za-z][^\r\n]*)\r?\n" + re.escape(lines[head.start - 1].encode())
    other = re.compile(stacked).search(content, begin) if head.title and not head.names[0] else None
    if other and other[1].decode() not in head.title:
        notes.say(f"Read only the first table of the file, which ends before {quoted(other[1].decode())}.")
        end, footers = other.start(), 0
    notes.count("not_data", head.skipped + footers)

    line_bytes = max(1.0, (starts[-1] - begin) / max(1, len(lines) - 1 - head.start))
    rows = (end - begin) / line_bytes if len(lines) == SEARCHED_LINES else len(lines)
    require_memory(rows * (24 * len(head.names) + 32), f"Reading the {rows:,.0f} or so rows of {label}", LESS_DATA)

    body = pa.py_buffer(content).slice(begin, end - begin)
    if head.separator == " ":
        squeezed = re.sub(rb"(?m)^ +| +(?=[\r\n]|\Z)", b"", content[begin:end])
        body = pa.py_buffer(re.sub(rb" +", b" ", squeezed))
    elif head.separator + ' "' in lines[head.start]:
        body = pa.py_buffer(content[begin:end].replace(head.separator.encode() + b' "', head.separator.encode() + b'"'))
    line_numbers = None
    try:
        columns = _parse(body, head, _guess_types(head, decimal))
    except pa.ArrowInvalid:
        columns, line_numbers = _parse_with_care(body, head, label, notes)
    table = Table(
        label,
        "CSV",
        head.names,
        columns,
        title=head.title,
        separator=head.separator,
        tickers=head.tickers,
        first_line=head.start + 1,
        lines=line_numbers,
        sample=[row for row in head.sample if len(row) == len(head.names)],
    )
    if any(map(is_text, columns)) and b'"' in content:
        _check_quotes(table)
    return table


def _line_at(content: bytes, position: int) -> int:
    return 1 + (content.count(b"\n", 0, position) or content.count(b"\r", 0, position))


def _check_text(content: bytes, label: str) -> None:
    if re.match(rb"\s*(<!--|<!doctype|<html|<head|<body|<\?xml|<table|<div|<script|<meta)", content[:4096].lower()):
        raise DataError(f"{label}: this is a web page (HTML or XML), not data. Download the raw file again.")
    if content.startswith(b"version https://git-lfs"):
        raise DataError(f"{label}: this is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
    if re.match(rb"HistData\.com[^;]{0,200}Status Report", content):
        raise DataError(f"{label}: this is HistData's status report, not the data. Name the CSV file beside it.")
    if (zero := content.find(b"\0")) >= 0:
        raise DataError(
            f"{label}, line {_line_at(content, zero)}: there are binary bytes where text should be. "
            "The file is corrupt, or of a kind that foxhunt does not read."
        )
    position = 0
    while len(content) - position > MAX_LINE_BYTES:
        window = (position, position + MAX_LINE_BYTES + 1)
        last = content.rfind(b"\n", *window)
        last = last if last >= 0 else content.rfind(b"\r", *window)
        if last < 0:
            raise DataError(
                f"{label}, line {_line_at(content, position)}: the line is longer than the limit of "
                f"{byte_size(MAX_LINE_BYTES)}. A table has one row a line."
            )
        position = last + 1


def _data_end(content: bytes, begin: int, head: Header) -> tuple[int, int]:
    """Where the data stops, and how many lines of totals or remarks follow. A row that was cut short is not one."""
    end, footers = len(content), 0
    for _ in range(SEARCHED_LINES):
        floor = max(begin, end - MAX_LINE_BYTES - 1)
        start = max(content.rfind(b"\n", floor, end), content.rfind(b"\r", floor, end)) + 1
        if start <= begin:
            break
        line = content[start:end].decode().strip("\x1a")
        cells = split(line, head.separator)
        if any(cells):
            first = next(filter(None, cells))
            words = re.match(r"[#`*=]|-{3}|[^\W\d_]{3}", first) and "".join(cells).isprintable()
            remark = words and not looks_like_stamp(first) and not head.sample[0][0].startswith(first)
            remark = remark and not (is_label_name(head.names[0]) and any(map(looks_like_stamp, cells[1:2])))
            if not (remark and (2 * sum(map(bool, cells)) <= len(head.names) or _SUMMARY.match(first))):
                break
            footers += 1
        end = start - 1
    return end, footers


def _guess_types(head: Header, decimal: str | None) -> list[pa.DataType]:
    rows = [row for row in head.sample[:50] if len(row) == len(head.names)]
    types = []
    for i, name in enumerate(head.names):
        cells = [row[i] for row in rows if row[i] not in MISSING]
        fits = (kind for pattern, kind in _TYPES if cells and all(map(pattern.fullmatch, cells)))
        # Leading zeros tell 000100, a minute past midnight, from 0100.
        padded = any(re.fullmatch(r"0\d+", cell) for cell in cells)
        types.append(pa.string() if padded or is_label_name(name) else next(fits, pa.string()))
    # Beside a decimal comma, 1.234 is over a thousand.
    commas = decimal == "," or any(re.search(r"\d,\d", cell) for row in rows for cell in row)
    return [pa.string() if commas and kind == pa.float64() else kind for kind in types]


def _parse(body: pa.Buffer, head: Header, types: list[pa.DataType], on_ragged: object = None) -> list[pa.ChunkedArray]:
    keys = [str(i) for i in range(len(types))]
    table = arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(column_names=keys, block_size=2 * MAX_LINE_BYTES, use_threads=on_ragged is None),
        arrow_csv.ParseOptions(delimiter=head.separator, ignore_empty_lines=False, invalid_row_handler=on_ragged),
        arrow_csv.ConvertOptions(
            column_types=dict(zip(keys, types, strict=True)), null_values=[""], strings_can_be_null=True
        ),
    )
    columns: list[pa.ChunkedArray] = table.columns
    if on_ragged is None and any(_repeats_header(columns, head)):
        raise pa.ArrowInvalid("the header is repeated")
    return columns


def _repeats_header(columns: list[pa.ChunkedArray], head: Header) -> np.ndarray:
    """True at rows that repeat the header, as joining files leaves them. Then every named column is text."""
    named = [i for i, name in enumerate(head.names) if name]
    if len(named) < 2 or not all(is_text(columns[i]) for i in named):
        return np.zeros(0, bool)
    return mask(pc.equal(pc.utf8_trim_whitespace(columns[named[-1]]), head.names[named[-1]]))


def _parse_with_care(
    body: pa.Buffer, head: Header, label: str, notes: Notes
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Read every cell as text and keep each row's line, so that a later step can say where a bad value is."""
    width, skipped, ragged = len(head.names), [], []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        text = row.text.strip(f' \t"\x1a{head.separator}')
        if text and not text.startswith(("#", "```")) and text not in head.title.splitlines():
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        notes.count("not_data", bool(text))
        return "skip"

    require_memory(4 * body.size, f"Reading {label} as text", LESS_DATA)
    try:
        columns = _parse(body, head, [pa.string()] * width, on_ragged)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise DataError(f"{label}: the text is corrupt, or a quotation mark is never closed ({error}).") from error
        row = ragged[0]
        if len(head.sample) > 1 and all(len(cells) == width + 1 for cells in head.sample):
            raise DataError(
                f"{label}, line {head.start + row.number}: the header has one name fewer than every row has fields, "
                f"as in {quoted(row.text)}. Add the missing name, or quote numbers that hold {head.separator!r}."
            ) from error
        cause = (
            "The file is truncated or corrupt"
            if row.actual_columns < width
            else f"If numbers hold {head.separator!r}, they need quotes or another separator"
        )
        raise DataError(
            f"{label}, line {head.start + row.number}: expected {width} fields but found {row.actual_columns} in "
            f"{quoted(row.text)}. {cause}: repair or remove the line."
        ) from error
    lines = np.delete(np.arange(len(columns[0]) + len(skipped)), skipped) + head.start + 1
    if (repeated := _repeats_header(columns, head)).any():
        notes.count("not_data", repeated.sum())
        return [column.filter(~repeated) for column in columns], lines[~repeated]
    return columns, lines


def _check_quotes(table: Table) -> None:
    """A stray quotation mark turns the rows after it into one cell, and they would vanish unseen."""
    separator = f"\\x{ord(table.separator):02x}"
    swallowed_row = rf"[\r\n]([^\r\n{separator}]*{separator}){{{min(len(table.names) - 1, 4)}}}"
    for column in filter(is_text, table.columns):
        if (found := mask(pc.match_substring_regex(column, swallowed_row))).any():
            raise DataError(f"{table.where(int(found.argmax()))}: a quotation mark is never closed. Repair the line.")
