"""The registry of input formats: how each is detected, and the function that opens it.

To add a format, write its reader and add a row to FORMATS. A reader's module is imported lazily,
so its library is loaded only when a source has that format.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from circlenet.errors import DataError
from circlenet.inputs.formats.account_exports import is_account_export
from circlenet.inputs.formats.directories import detect_lake_format, has_only_part_files, list_files
from circlenet.inputs.formats.json_documents import is_json_document, open_json
from circlenet.inputs.formats.signature import is_saved_graph, read_head
from circlenet.inputs.formats.table_names import find_tables
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.inputs.model.sources import (
    EDGES_TABLE_KEY,
    ContainerContents,
    DeferredText,
    TypedSource,
)
from circlenet.inputs.model.table_schemas import TABLE_SCHEMAS
from circlenet.paths import DatabaseUrl, is_storage_path
lazy from circlenet.inputs.formats.archives import open_tar, open_zip
lazy from circlenet.inputs.formats.databases.postgresql import open_postgresql
lazy from circlenet.inputs.formats.databases.sqlite import open_sqlite
lazy from circlenet.inputs.formats.gexf import open_gexf
lazy from circlenet.inputs.formats.gml import open_gml
lazy from circlenet.inputs.formats.graphml import open_graphml
lazy from circlenet.inputs.formats.numbered_graphs import (
    open_dynamic_konect,
    open_matrix_market,
    open_pajek,
)
lazy from circlenet.inputs.formats.parquet import ParquetSource, open_delta_table
lazy from circlenet.inputs.formats.workbooks import open_workbook

# How many containers may enclose a table, as an archive and a database in it do.
_MAX_CONTAINER_DEPTH = 2
# A Pajek file may have free text, or a project's partitions, above its network.
_PAJEK_START = rb"(?:\s*+%[^\n]*+)*+\s*\*network\b|(.*[\r\n])?[ \t]*\*vertices\s+\d"


class Signature(NamedTuple):
    """The properties of a source from which its format is detected."""

    # For a file: its first bytes and its name.
    head: bytes = b""
    file_name: str = ""
    # For a directory: the result of `detect_lake_format`.
    lake_format: str | None = None
    is_database_url: bool = False


class OpenOptions(NamedTuple):
    """What a reader may need besides the source."""

    encoding: str
    storage: TemporaryStorage


type Matcher = Callable[[Signature], bool]


class Format(NamedTuple):
    matches: Matcher
    # A lambda, since a direct reference to a lazily imported reader would import it at start-up.
    open: Callable[[Any, OpenOptions], ContainerContents | TypedSource]
    # Whether `open` returns ContainerContents: named tables, like those of a directory.
    is_container: bool = True
    # Whether those tables are "edges" and "nodes", whatever the file contains.
    is_graph: bool = False


class UnsupportedFormat(NamedTuple):
    matches: Matcher
    # Completes "<source> is ...", with the format's name and how to convert it.
    message: str


def _match_magic(*prefixes: bytes, offset: int = 0) -> Matcher:
    return lambda signature: signature.head.startswith(prefixes, offset)


def _match_regex(pattern: bytes, *substrings: bytes) -> Matcher:
    """Match `pattern` at the start of a file that contains one of the lowercase `substrings`.

    That prefilter avoids compiling every pattern, which would slow each start-up.
    """

    def matches(signature: Signature) -> bool:
        lowercase_head = signature.head.lower()
        if not any(substring in lowercase_head for substring in substrings):
            return False
        return re.match(pattern, signature.head, re.IGNORECASE | re.DOTALL) is not None

    return matches


def _match_xml_element(tag: bytes) -> Matcher:
    return _match_regex(rb"\s*(?=<).*?<([\w.-]+:)?%b[\s/>]" % tag, tag)


def _match_lake_format(name: str) -> Matcher:
    return lambda signature: signature.lake_format == name


# The first match wins. A file that matches nothing here or in UNSUPPORTED_FORMATS is a text table.
FORMATS = (
    Format(
        lambda signature: signature.is_database_url,
        lambda url, options: open_postgresql(url, options.storage),
    ),
    Format(_match_lake_format("Delta"), lambda path, _: open_delta_table(path), is_container=False),
    Format(_match_magic(b"PAR1"), lambda path, _: ParquetSource(path), is_container=False),
    Format(
        _match_magic(b"SQLite format 3\0"), lambda path, options: open_sqlite(path, options.storage)
    ),
    Format(
        _match_magic(b"PK\x03\x04", b"PK\x05\x06"),
        lambda path, options: open_zip(path, options.storage),
    ),
    Format(
        _match_magic(b"ustar\0", b"ustar  \0", offset=257),
        lambda path, options: open_tar(path, options.storage),
    ),
    Format(
        _match_magic(b"\xd0\xcf\x11\xe0"),
        lambda path, options: open_workbook(path, options.storage),
    ),
    Format(_match_xml_element(b"graphml"), lambda path, _: open_graphml(path), is_graph=True),
    Format(_match_xml_element(b"gexf"), lambda path, _: open_gexf(path), is_graph=True),
    Format(
        _match_regex(
            rb'(?:\s*+(?:#[^\n]*+|\w++[ \t]+(?:"[^"]*"|[\d.]+))){0,50}+\s*graph\s*\[', b"["
        ),
        lambda path, options: open_gml(path, options.encoding),
        is_graph=True,
    ),
    Format(
        _match_regex(_PAJEK_START, b"*vertices", b"*network"),
        lambda path, options: open_pajek(path, options.encoding),
        is_graph=True,
    ),
    Format(
        _match_regex(rb"%%?MatrixMarket\s", b"%"),
        lambda path, options: open_matrix_market(path, options.encoding),
        is_graph=True,
    ),
    Format(
        _match_regex(rb"% *a?sym[ \t]+dynamic\b", b"dynamic"),
        lambda path, options: open_dynamic_konect(path, options.encoding),
        is_graph=True,
    ),
    Format(
        lambda signature: is_json_document(signature.head),
        lambda path, options: open_json(path, options.encoding, options.storage),
    ),
)

UNSUPPORTED_FORMATS = (
    *(
        UnsupportedFormat(
            _match_lake_format(name),
            f"a table of Apache {name}, whose files also hold deleted and replaced rows. Export its"
            " live rows as Parquet, or load it with Spark and give the frame",
        )
        for name in ("Hudi", "Iceberg")
    ),
    # TGF's node lines look like edges, so only the extension identifies it.
    UnsupportedFormat(
        lambda signature: signature.file_name.lower().endswith(".tgf"),
        "a TGF file. Open it in yEd, and save it as GraphML",
    ),
    UnsupportedFormat(
        lambda signature: is_saved_graph(signature.head),
        "a saved friend graph, which serves only the friend commands, and cannot be filtered."
        " Give the tables that it was made from",
    ),
    UnsupportedFormat(
        _match_regex(
            rb"(?:\s*+(?:(?://|#)[^\n]*+|/\*.*?\*/))*+"
            rb'\s*(strict\s+)?(di)?graph(\s+("[^"]*"|\w+))?\s*\{',
            b"{",
        ),
        "a DOT file. Convert it to GML, with Graphviz's gv2gml",
    ),
    UnsupportedFormat(
        _match_regex(rb"\s*(node|edge)def>", b"def>"),
        "a GDF file. Open it in Gephi, and export it as GEXF",
    ),
    UnsupportedFormat(
        _match_regex(
            rb"([^\n]*\n){0,3}? *(\+[-=]+(\+[-=]+)*\+\s*\n *\|"
            rb"|\xe2(\x94[\x8c\x8f]|\x95[\x92\xad])\xe2)",
            b"+-",
            b"+=",
            b"\xe2",
        ),
        "a table drawn by a database console. Export the rows as CSV, or give the database",
    ),
    UnsupportedFormat(
        _match_magic(b"Account address,Show boosts"),
        "one person's list from Mastodon, whose export has no followers. Save the addresses as"
        " following.csv and those of the followers as followers.csv, one to a line, in one"
        " directory",
    ),
    UnsupportedFormat(
        _match_regex(rb"\s*(<!doctype html|<html)", b"html"),
        "an HTML page. If it is from Instagram, ask for the export again in the JSON format",
    ),
    UnsupportedFormat(
        _match_regex(rb"\s*<\?xml", b"<?xml"),
        "XML, but neither GraphML nor GEXF. Export it as one of those, or as CSV",
    ),
    UnsupportedFormat(
        _match_regex(
            rb"PGDMP|(--\s*)*-- (PostgreSQL database|MySQL|MariaDB) dump|PRAGMA foreign_keys=",
            b"pgdmp",
            b" dump",
            b"pragma",
        ),
        "a dump of a database. Restore it, and give the database or its tables as CSV",
    ),
    UnsupportedFormat(
        _match_regex(rb"ORC[\0-\x1f]|Obj\x01|ARROW1\0", b"\0"),
        "an ORC, Avro or Arrow file. Save it as Parquet",
    ),
    UnsupportedFormat(
        _match_magic(b"7z\xbc\xaf", b"Rar!\x1a"),
        "a 7z or RAR archive. Unpack it, and give the directory",
    ),
)


def is_container(source: Any) -> bool:
    """Whether `source` has named tables, as a directory has. Only its first bytes are read."""
    if isinstance(source, ContainerContents):
        return True
    format = _find_format(_read_signature(source))
    return format is not None and format.is_container and not is_account_export([source])


def is_graph(source: Any) -> bool:
    """Whether `source` has nodes as well as edges."""
    if isinstance(source, ContainerContents):  # an in-memory graph
        return True
    if is_storage_path(source) and not source.exists():
        return False
    format = _find_format(_read_signature(source))
    return format is not None and format.is_graph


def open_source(source: Any, encoding: str, storage: TemporaryStorage) -> Any:
    """Return ContainerContents or a typed source, or `source` itself if it needs no reader."""
    if isinstance(source, DeferredText):
        return source.rewrite()
    signature = _read_signature(source)
    if format := _find_format(signature):
        return format.open(source, OpenOptions(encoding, storage))
    for unsupported_format in UNSUPPORTED_FORMATS:
        if unsupported_format.matches(signature):
            raise DataError(f"{source} is {unsupported_format.message}.")
    return source


def open_table_sources(
    table: str, sources: Sequence[Any], encoding: str, storage: TemporaryStorage, depth: int = 0
) -> list[Any]:
    """Open `sources`, and replace each container with its entries for `table`.

    `depth` is the number of containers that enclose `sources`.
    """
    opened_sources = []
    for source in sources:
        opened = open_source(source, encoding, storage)
        if not isinstance(opened, ContainerContents):
            opened_sources.append(opened)
            continue
        if depth >= _MAX_CONTAINER_DEPTH:
            raise DataError(
                f"{source} is nested in too many archives. Unpack it, and give what it holds."
            )
        entries = [opened.entries[name] for name in _select_entry_names(table, opened, source)]
        files = list_files(entries)
        opened_sources += open_table_sources(table, files, encoding, storage, depth + 1)
    return opened_sources


def _select_entry_names(table: str, contents: ContainerContents, source: object) -> list[str]:
    if len(contents.entries) == 1 or has_only_part_files(contents.entries):
        return list(contents.entries)
    names_by_table = contents.tables or find_tables(contents.entries)
    names = names_by_table.get(table)
    if not names and TABLE_SCHEMAS[table].row_kind in ("link", "pair"):
        names = names_by_table.get(EDGES_TABLE_KEY)
    if names and len(names) == 1:
        return names
    raise DataError(
        f"{source} holds {', '.join(list(contents.entries)[:20]) or 'nothing'}, and it is not clear"
        f" which is the {table} table. Give it as DATA, and name the table with --{table} NAME."
    )


def _read_signature(source: Any) -> Signature:
    if not is_storage_path(source):
        return Signature(is_database_url=isinstance(source, DatabaseUrl))
    if source.is_directory():
        return Signature(lake_format=detect_lake_format(source))
    return Signature(read_head(source), source.name)


def _find_format(signature: Signature) -> Format | None:
    return next((format for format in FORMATS if format.matches(signature)), None)
