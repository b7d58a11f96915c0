"""What Calamine does not report about an .xlsx file, read from the XML in its zip package."""

import re
import zipfile
from collections.abc import Iterator
from posixpath import join, normpath
from typing import BinaryIO
from xml.etree import ElementTree

import polars as pl

_WORKBOOK_MEMBER = "xl/workbook.xml"
_RELATIONSHIPS_MEMBER = "xl/_rels/workbook.xml.rels"
_PREFIX = r"(?:\w+:)?"
_FORMULA_START = rf"<{_PREFIX}f[\s>/]"
_FORMULA_CELL = rf"<{_PREFIX}c\s[^>]*>\s*{_FORMULA_START}(?s:.*?)</{_PREFIX}c>"
# The start of a value, an inline string or a formula. A cell may have only a style.
_CELL_CONTENT = rf"<{_PREFIX}(v|is|f)[\s>]"
_CHUNK_BYTES = 1 << 20


class XlsxPackage:
    def __init__(self, content: BinaryIO) -> None:
        # By sheet name. It is empty for a workbook in any other format.
        self.sheet_members: dict[str, str] = {}
        self._recalculates_on_load = False
        if not zipfile.is_zipfile(content):
            return
        self._archive = zipfile.ZipFile(content)
        member_names = {name.lower(): name for name in self._archive.namelist()}
        if not {_WORKBOOK_MEMBER, _RELATIONSHIPS_MEMBER} <= member_names.keys():
            return
        workbook, relationships = (
            ElementTree.fromstring(self._archive.read(member_names[name]))
            for name in (_WORKBOOK_MEMBER, _RELATIONSHIPS_MEMBER)
        )
        targets = {item.get("Id"): item.get("Target", "") for item in relationships}
        for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
            ids = (value for key, value in sheet.items() if key.endswith("}id"))
            target = normpath(join("/xl", targets.get(next(ids, None), "")))
            if member_name := member_names.get(target.lstrip("/").lower()):
                self.sheet_members[sheet.get("name", "")] = member_name
        self._recalculates_on_load = any(
            settings.get("fullCalcOnLoad") in ("1", "true")
            for settings in workbook.iterfind("{*}calcPr")
        )

    def has_cells(self, sheet_name: str) -> bool:
        return any(re.search(_CELL_CONTENT, text) for text in self._read_row_chunks(sheet_name))

    def find_uncalculated_cells(self, sheet_name: str) -> pl.DataFrame:
        """The 0-based `row` and `column` of each formula whose result the file does not store.

        A library that writes workbooks cannot calculate. openpyxl stores no results, and XlsxWriter
        stores 0 for each and asks for a recalculation on load.
        """
        chunks = (
            pl.Series("cell", [text]).str.extract_all(_FORMULA_CELL).explode().drop_nulls()
            for text in self._read_row_chunks(sheet_name)
            if "<f" in text or ":f" in text  # far faster than the regular expression
        )
        cells = pl.concat([pl.Series("cell", [], pl.String), *chunks])
        value = pl.col.cell.str.extract(rf"<{_PREFIX}(?:v|is)\b[^>]*>([^<]*)").str.strip_chars()
        is_text = pl.col.cell.str.contains(r"""^[^>]*\st=["'](str|inlineStr)""")
        is_uncalculated = value.is_null() | ((value == "") & ~is_text)
        if self._recalculates_on_load:
            is_uncalculated |= (is_uncalculated | (value == "0")).all()
        references = pl.col.cell.str.extract_groups(r"""^[^>]*\sr=["']([A-Z]+)(\d+)""")
        positions = cells.to_frame().filter(is_uncalculated).select(references).unnest("cell")
        letters, row_numbers = positions.drop_nulls()
        column_indexes = {name: _parse_column_letters(name) for name in letters.unique()}
        return pl.DataFrame(
            {
                "row": row_numbers.cast(pl.Int64) - 1,
                "column": letters.replace_strict(column_indexes).cast(pl.Int64),
            }
        )

    def _read_row_chunks(self, sheet_name: str) -> Iterator[str]:
        """A sheet's XML, in chunks that never end within a cell."""
        if sheet_name not in self.sheet_members:
            return
        remainder = b""
        with self._archive.open(self.sheet_members[sheet_name]) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                rows, separator, chunk = chunk.rpartition(b"row>")
                if separator:
                    yield (remainder + rows).decode(errors="replace")
                    remainder = b""
                remainder += chunk
        yield remainder.decode(errors="replace")


def format_cell_reference(row_index: int, column_index: int) -> str:
    """The name of a cell, such as B3, from its 0-based indexes."""
    letters = ""
    while column_index >= 0:
        quotient, remainder = divmod(column_index, 26)
        letters = chr(ord("A") + remainder) + letters
        column_index = quotient - 1
    return f"{letters}{row_index + 1}"


def _parse_column_letters(letters: str) -> int:
    digits = (ord(letter) - ord("A") + 1 for letter in reversed(letters))
    return sum(digit * 26**power for power, digit in enumerate(digits)) - 1
