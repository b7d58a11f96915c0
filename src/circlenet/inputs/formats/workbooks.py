"""Excel and OpenDocument workbooks. A sheet is rewritten as CSV when a query first uses it."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Lock

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from circlenet.errors import DataError
from circlenet.inputs.formats.documents import translate_format_errors
from circlenet.inputs.formats.sheet_cells import build_extent_error, write_cells
from circlenet.inputs.formats.table_names import HIDDEN_SHEET_SUFFIX, find_tables
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.inputs.formats.xlsx_package import XlsxPackage
from circlenet.inputs.model.sources import (
    EDGES_TABLE_KEY,
    ContainerContents,
    DeferredText,
    RewrittenText,
)
from circlenet.inputs.model.table_schemas import LINK_TABLES
from circlenet.paths import StoragePath

# An encrypted .xlsx file is an OLE container with this stream, whose format Calamine cannot detect.
_ENCRYPTED_STREAM_NAME = "EncryptedPackage".encode("utf-16-le")
_OPEN_DOCUMENT_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"


def open_workbook(path: StoragePath, storage: TemporaryStorage) -> ContainerContents:
    with translate_format_errors("a workbook", path):
        workbook = _Workbook(path, storage)
        names = workbook.list_nonempty_sheets()
    visible_tables = find_tables([name for name in names if name not in workbook.hidden_names])
    entries = {}
    for name in names:
        is_usable = name not in workbook.hidden_names or _is_usable_if_hidden(name, visible_tables)
        entry_name = name if is_usable else name + HIDDEN_SHEET_SUFFIX
        entries[entry_name] = DeferredText(partial(workbook.rewrite_sheet, name))
    return ContainerContents(entries)


def _is_usable_if_hidden(name: str, visible_tables: Collection[str]) -> bool:
    """Whether a hidden sheet may be found by name, as one of blocks or closed accounts must be.

    One of links may not: it is often an old copy of a visible sheet, which may have any name.
    """
    return find_tables([name]).keys().isdisjoint({*LINK_TABLES, EDGES_TABLE_KEY, *visible_tables})


class _Workbook:
    def __init__(self, path: StoragePath, storage: TemporaryStorage) -> None:
        self._path = path
        self._storage = storage
        with path.open() as file:
            content = io.BytesIO(file.read())
        self._reader = self._open_reader(content)
        self.hidden_names = {
            sheet.name
            for sheet in self._reader.sheets_metadata
            if sheet.visible != SheetVisibleEnum.Visible
        }
        self._package = XlsxPackage(content)
        self._rewritten_sheets: dict[str, RewrittenText] = {}
        # The reader allows one call at a time, and tables are loaded concurrently.
        self._lock = Lock()

    def list_nonempty_sheets(self) -> list[str]:
        return [
            sheet.name
            for sheet in self._reader.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and self._has_cells(sheet.name)
        ]

    def rewrite_sheet(self, name: str) -> RewrittenText:
        with self._lock, translate_format_errors("a workbook", self._path):
            if name not in self._rewritten_sheets:
                label = self._format_label(name)
                uncalculated_cells = self._package.find_uncalculated_cells(name)
                with self._storage.allocate_path(label) as path, path.create() as stream:
                    defects = write_cells(label, self._load_sheet(name), uncalculated_cells, stream)
                self._rewritten_sheets[name] = RewrittenText(path, "a sheet", "row", defects)
            return self._rewritten_sheets[name]

    def _open_reader(self, content: io.BytesIO) -> CalamineWorkbook:
        try:
            return CalamineWorkbook.from_filelike(content)
        except CalamineError as error:
            if isinstance(error, PasswordError) or _ENCRYPTED_STREAM_NAME in content.getvalue():
                raise DataError(
                    f"{self._path} is protected by a password. Save a copy without one."
                ) from None
            if _OPEN_DOCUMENT_TYPE not in content.getvalue():
                raise
        # Calamine loads all sheets of such a file at once, and reports why that failed only if a
        # file name tells it the format.
        with self._storage.allocate_path(str(self._path)) as directory:
            directory.make_directory()
            copy = directory.path / "copy.ods"
            copy.write_bytes(content.getvalue())
        with _translate_extent_error(f"A sheet of {self._path}"):
            return CalamineWorkbook.from_path(copy)

    def _has_cells(self, name: str) -> bool:
        if name in self._package.sheet_members:
            return self._package.has_cells(name)
        try:
            return self._load_sheet(name).height > 0
        except DataError:  # raised again if the sheet is used
            return True

    def _load_sheet(self, name: str) -> CalamineSheet:
        with _translate_extent_error(self._format_label(name)):
            return self._reader.get_sheet_by_name(name, load_merged_cells=False)

    def _format_label(self, name: str) -> str:
        return f"{self._path}, {'hidden ' if name in self.hidden_names else ''}sheet {name}"


@contextmanager
def _translate_extent_error(name: str) -> Iterator[None]:
    try:
        yield
    except CalamineError as error:
        if "Cell limit exceeded" in str(error):
            raise build_extent_error(name) from None
        raise
