"""Describes a spreadsheet, a database or an archive. It runs in a sandbox, with the standard library alone."""

import datetime
import importlib
import itertools
import json
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any
from xml.etree import ElementTree

ROWS, CELL_CHARACTERS, SECTIONS, ENTRIES = 6, 100, 30, 40
# The widest sheet that Excel can have.
MAX_COLUMNS = 16_384

# A heading, and the lines under it.
Section = tuple[str, Iterable[str]]


def outline(path: str, kind: str, room: int) -> tuple[str, bool]:
    """The description, and whether it holds all data. Past the first few, lines are shown while there is `room`."""
    lead, sections, holds_data = describe(path, kind, CELL_CHARACTERS if room == 0 else room)
    lines, is_whole = [lead], holds_data
    most = SECTIONS if room == 0 else len(sections)
    for heading, rows in sections[:most]:
        lines += [heading] if heading else []
        left = room // len(sections) - len(heading) - len(lead)
        for count, row in enumerate(rows):
            left -= len(row.encode("utf-8", "replace")) + 1
            if left < 0 and count >= (ROWS if holds_data else ENTRIES):
                lines.append("…")
                is_whole = False
                break
            lines.append(row)
    if sections[most:]:
        lines.append(f"And {len(sections) - most} more.")
    return "\n".join(lines).encode("utf-8", "replace").decode(), is_whole


def describe(path: str, kind: str, width: int) -> tuple[str, list[Section], bool]:
    """A first sentence, the sections, and whether their lines are the data itself."""

    def row(cells: Iterable[Any]) -> str:
        shown = [cell[:width] + "…" if isinstance(cell, str) and len(cell) > width else cell for cell in cells]
        return json.dumps(shown, ensure_ascii=False, default=lambda data: f"<{len(data)} bytes>")

    if kind == "sqlite":
        return "It is a SQLite database.", sqlite_tables(path, row), True
    if kind == "parquet":
        count, columns = parquet_schema(path)
        return f"It is a Parquet table of {count} rows. Its columns: {', '.join(columns)}", [], False
    if kind == "ole":
        raise ValueError("it is an old or an encrypted Office file: save it as .xlsx or .csv, with no password")
    if kind == "zip":
        archive = zipfile.ZipFile(path)
        names = archive.namelist()
        is_ods = "mimetype" in names and archive.open("mimetype").read(100).endswith(b".spreadsheet")
        if is_ods or "xl/workbook.xml" in names:
            sheets = ods_sheets(archive) if is_ods else xlsx_sheets(archive)
            sections: list[Section] = [
                (f"Sheet {title}:", (f"{number}: {row(cells)}" for number, cells in rows)) for title, rows in sheets
            ]
            return "It is a spreadsheet. Each row is shown after its number.", sections, True
        entries = (f"{quoted(entry.filename)} ({entry.file_size} bytes)" for entry in archive.infolist())
        return f"It is a zip archive of {len(names)} entries:", [("", entries)], False
    if tarfile.is_tarfile(path):
        entries = (f"{quoted(entry.name)} ({entry.size} bytes)" for entry in tarfile.open(path))  # noqa: SIM115
        return "It is a tar archive. Its entries:", [("", entries)], False
    if kind == "tar":
        raise ValueError("the archive is damaged")
    start = importlib.import_module(kind).open(path).read(2000)
    if b"\0" in start:
        return f"It is compressed with {kind}, and is not text.", [], False
    lines = start.decode("utf-8", "backslashreplace").splitlines()[:ROWS]
    return f"It is compressed with {kind}. It begins:", [("", lines)], False


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def sqlite_tables(path: str, row: Callable[[Iterable[Any]], str]) -> list[Section]:
    import sqlite3

    database = sqlite3.connect(f"file:{path}?immutable=1", uri=True)
    database.text_factory = lambda data: data.decode("utf-8", "backslashreplace")
    sections: list[Section] = []
    listed = "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    for kind, name in database.execute(listed).fetchall():
        heading, source = f"{kind.capitalize()} {quoted(name)}", '"' + name.replace('"', '""') + '"'
        try:
            fields = database.execute(f"PRAGMA table_xinfo({source})")
            heading += f" ({', '.join(f'{quoted(field[1])} {field[2]}'.strip() for field in fields if field[6] != 1)})"
            # A view is a query, which may take any time.
            if kind == "view":
                sections.append((f"{heading}.", ()))
                continue
            (count,) = database.execute(f"SELECT count(*) FROM {source}").fetchone()
            sections.append((f"{heading}, {count} rows:", map(row, database.execute(f"SELECT * FROM {source}"))))
        except sqlite3.OperationalError as error:
            sections.append((f"{heading} cannot be read: {error}.", ()))
    return sections


Rows = Iterator[tuple[int, list[Any]]]


def elements(file: IO[bytes], *names: str) -> Iterator[ElementTree.Element]:
    """Each whole element with one of these names, which is then forgotten. Names lose their namespaces."""
    for _, element in ElementTree.iterparse(file):
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if element.tag in names:
            yield element
            element.clear()


def number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def xlsx_sheets(archive: zipfile.ZipFile) -> list[tuple[str, Rows]]:
    def part(name: str, *tags: str) -> Iterator[ElementTree.Element]:
        return elements(archive.open(name), *tags) if name in archive.namelist() else iter(())

    def text_of(element: ElementTree.Element) -> str:
        return "".join(piece.text or "" for piece in [*element.findall("t"), *element.findall("r/t")])

    # A large workbook has millions of these, and its first rows use the first few.
    texts: list[str] = []
    more_texts = map(text_of, part("xl/sharedStrings.xml", "si"))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in part("xl/styles.xml", "numFmt")}
    formats = [each.get("numFmtId", "0") for styles in part("xl/styles.xml", "cellXfs") for each in styles]
    is_1904 = any(each.get("date1904") in ("1", "true") for each in part("xl/workbook.xml", "workbookPr"))

    def value(cell: ElementTree.Element) -> Any:
        kind, stored, style = cell.get("t", "n"), cell.findtext("v"), int(cell.get("s", 0))
        if kind == "inlineStr":
            return "".join(map(text_of, cell.findall("is")))
        if not stored:
            return f"={formula}" if (formula := cell.findtext("f")) else None
        if kind == "s":
            texts.extend(itertools.islice(more_texts, max(0, int(stored) + 1 - len(texts))))
            return texts[int(stored)]
        if kind != "n":
            return stored == "1" if kind == "b" else stored
        format_id = formats[style] if style < len(formats) else "0"
        if shows_duration(int(format_id), codes.get(format_id)):
            minutes, seconds = divmod(round(abs(float(stored)) * 86400), 60)
            return f"{'-' * stored.startswith('-')}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        if not (shows_date(int(format_id), codes.get(format_id)) and 0 <= float(stored) < 2_900_000):
            return number(stored)
        start = datetime.datetime(1904, 1, 1) if is_1904 else datetime.datetime(1899, 12, 30 + (float(stored) < 60))
        moment = start + datetime.timedelta(seconds=round(float(stored) * 86400))
        return str(moment.time()) if float(stored) < 1 else str(moment).removesuffix(" 00:00:00")

    def rows(name: str) -> Rows:
        for count, row in enumerate(part(name, "row"), 1):
            cells: list[Any] = []
            for cell in row.findall("c"):
                if (found := value(cell)) is not None:
                    letters = cell.get("r", "").rstrip("0123456789")[-3:]
                    column = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                    cells += [None] * (column - 1 - len(cells)) + [found]
                elif "r" not in cell.attrib:
                    cells.append(None)
            if cells:
                yield int(row.get("r", count)), cells

    targets = {each.get("Id"): each.get("Target", "") for each in part("xl/_rels/workbook.xml.rels", "Relationship")}
    sheets = [
        (
            quoted(each.get("name", "")) + " (hidden)" * (each.get("state", "visible") != "visible"),
            targets[each.get("id")],
        )
        for each in part("xl/workbook.xml", "sheet")
    ]
    return [(name, rows(target[1:] if target.startswith("/") else f"xl/{target}")) for name, target in sheets]


def shows_duration(format_id: int, code: str | None) -> bool:
    return format_id == 46 if code is None else bool(re.search(r"\[[hms]+\]", code, re.I))


def shows_date(format_id: int, code: str | None) -> bool:
    """Whether a number format that is no duration shows a date or a time of day."""
    if code is None:
        return 14 <= format_id <= 22 or 27 <= format_id <= 36 or format_id in (45, 47) or 50 <= format_id <= 58
    letters = re.sub(r'"[^"]*"|\[[^\]]*\]|[\\_*].', "", code)
    return bool(re.search("[dmyhs]", letters, re.I))


def ods_sheets(archive: zipfile.ZipFile) -> list[tuple[str, Rows]]:
    def value(cell: ElementTree.Element) -> Any:
        if "value" in cell.attrib:
            return number(cell.attrib["value"])
        for space in cell.iter("s"):
            space.text = " " * min(int(space.get("c", 1)), 100)
        return cell.get("date-value") or "\n".join("".join(line.itertext()) for line in cell.findall("p")) or None

    def rows(table: list[tuple[int, list[Any]]]) -> Rows:
        first = 1
        for repeats, cells in table:
            yield from ((first + offset, cells) for offset in range(repeats if cells else 0))
            first += repeats

    sheets: list[tuple[str, Rows]] = []
    table: list[tuple[int, list[Any]]] = []
    for element in elements(archive.open("content.xml"), "table", "table-row"):
        if element.tag == "table":
            sheets.append((quoted(element.get("name", "")), rows(table)))
            table = []
            continue
        cells: list[Any] = []
        empty = 0
        for cell in element:
            repeats = min(int(cell.get("number-columns-repeated", 1)), MAX_COLUMNS)
            if (found := value(cell)) is None:
                empty += repeats
            else:
                cells, empty = [*cells, *[None] * empty, *[found] * repeats], 0
        table.append((int(element.get("number-rows-repeated", 1)), cells))
    return sheets


def parquet_schema(path: str) -> tuple[int, list[str]]:
    """The number of rows, and each column with its type, from the start of the file's footer."""
    stored = ["boolean", "int32", "int64", "timestamp", "float32", "float64", "bytes", "bytes"]
    meanings = {1: "string", 2: "map", 3: "list", 4: "string", 5: "decimal", 6: "date", 7: "time", 8: "timestamp"}
    # Older writers state the meaning by other numbers.
    old_meanings = {0: 1, 1: 2, 3: 3, 4: 4, 5: 5, 6: 6, 7: 7, 8: 7, 9: 8, 10: 8}
    with open(path, "rb") as file:
        file.seek(-8, 2)
        length, mark = int.from_bytes(file.read(4), "little"), file.read(4)
        if mark != b"PAR1":
            raise ValueError("the Parquet file is cut short or encrypted")
        file.seek(-8 - length, 2)
        footer = dict(itertools.takewhile(lambda field: field[0] <= 3, thrift_fields(file)))
    columns, nested = [], 0
    for field in footer[2][1:]:
        if nested == 0:
            meaning = meanings.get(next(iter(field.get(10, ())), old_meanings.get(field.get(6), 0)))
            columns.append(f"{quoted(field[4].decode())} {meaning or (stored[field[1]] if 1 in field else 'struct')}")
        nested = max(nested - 1, 0) + field.get(5, 0)
    return footer[3], columns


def thrift_fields(file: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """The fields of a struct in Thrift's compact protocol, by number."""

    def varint() -> int:
        byte = file.read(1)[0]
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    def value(kind: int) -> Any:
        if kind in (4, 5, 6):
            zigzag = varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind in (9, 10):
            count, kind = divmod(file.read(1)[0], 16)
            return [value(max(kind, 3)) for _ in range(varint() if count == 15 else count)]
        if kind == 12:
            return dict(thrift_fields(file))
        return file.read(varint() if kind == 8 else {1: 0, 2: 0, 3: 1, 7: 8}[kind])

    field = 0
    while head := file.read(1)[0]:
        field = field + (head >> 4) if head >> 4 else value(4)
        yield field, value(head & 15)
