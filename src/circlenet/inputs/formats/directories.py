"""Listing a directory's entries and part files, and parsing Hive partitions."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from circlenet.inputs.formats.stream_log import (
    build_sink_error,
    find_sink_directory,
    read_committed_names,
)
from circlenet.inputs.formats.table_names import find_tables, is_export_file_name
from circlenet.paths import StoragePath, is_storage_path

# The directories in which Instagram's and X's account exports store the follow lists.
_EXPORT_DIRECTORIES = ("connections/followers_and_following", "followers_and_following", "data")
_PART_NAME = re.compile(r"part([-_. ]?\d|-[mr]-|\.).*|part|\d{6}_\d+.*|[^=]+=.*", re.IGNORECASE)
_INCOMPLETE_SUFFIXES = ("._COPYING_", ".crdownload", ".part", ".partial", ".inprogress", ".tmp")


def list_entries(directory: StoragePath) -> dict[str, StoragePath]:
    """The visible children by name, or for an account export only its follow lists."""
    entries = {child.name: child for child in directory.list_children() if is_visible(child)}
    for relative_path in _EXPORT_DIRECTORIES:
        if relative_path.partition("/")[0] not in entries:
            continue
        subdirectory = directory / relative_path
        if not subdirectory.is_directory():
            continue
        files = [file for file in subdirectory.list_children() if is_export_file_name(file.name)]
        if relative_path != "data" or any(file.name.endswith(".js") for file in files):
            return {f"{relative_path}/{file.name}": file for file in files}
    return entries


def has_only_part_files(entries: Mapping[str, Any]) -> bool:
    """Whether `entries` are the part files, or the Hive partitions, of one table."""
    return bool(entries) and all(map(_PART_NAME.fullmatch, entries))


def is_visible(path: StoragePath) -> bool:
    """False for hidden and incomplete files, such as Hadoop's _SUCCESS, .crc and ._COPYING_."""
    is_hidden = path.name.startswith(("_", ".", "~$")) and "=" not in path.name
    return not is_hidden and not path.name.endswith(_INCOMPLETE_SUFFIXES)


def list_files(sources: Iterable[Any]) -> list[Any]:
    """`sources`, with each directory expanded recursively into its part files.

    Files that a Spark stream has not committed are omitted.
    """
    expanded = _expand_directories(sources)
    files_by_directory: dict[str, list[StoragePath]] = {}
    for file in filter(is_storage_path, expanded):
        files_by_directory.setdefault(str(file).rpartition("/")[0], []).append(file)
    sinks: dict[str, tuple[StoragePath, list[StoragePath]]] = {}
    for files in files_by_directory.values():
        if sink := find_sink_directory(files[0]):
            _, sink_files = sinks.setdefault(sink.uri, (sink, []))
            sink_files.extend(files)
    uncommitted_ids = {
        id(file) for sink, files in sinks.values() for file in _find_uncommitted_files(sink, files)
    }
    return [source for source in expanded if id(source) not in uncommitted_ids]


def detect_lake_format(directory: StoragePath) -> str | None:
    """Delta, Hudi or Iceberg, if `directory` is such a table.

    Its log records which files are live, so the files must not be read as ordinary part files.
    """
    if (directory / "_delta_log").is_directory():
        return "Delta"
    if (directory / ".hoodie").is_directory():
        return "Hudi"
    metadata_directory = directory / "metadata"
    files = metadata_directory.list_children() if metadata_directory.is_directory() else []
    return "Iceberg" if any(file.name.endswith("metadata.json") for file in files) else None


def parse_partitions(path: StoragePath) -> dict[str, str | None]:
    """The Hive partition values in a path such as pages/country=NL/year=2024/batch1/part-0."""
    components = str(path).split("/")
    partitions = {}
    for component in components[_find_table_start(components) : -1]:
        key, separator, value = component.partition("=")
        if key and separator:
            is_null = value == "__HIVE_DEFAULT_PARTITION__"
            partitions[unquote(key)] = None if is_null else unquote(value)
    return partitions


def _find_table_start(components: list[str]) -> int:
    """The index of the first of a path's `components` that may be a partition of its table.

    In seed=1/net/follows/part-0, the table starts at `follows`, so `seed` is not its column.
    """
    partition_indexes = [index for index, name in enumerate(components[:-1]) if "=" in name]
    if not partition_indexes:
        return len(components)
    tables = [None if "=" in name else _match_table(name) for name in components]
    table = next(filter(None, reversed(tables)), None)
    if table is None:
        return 0
    # The name may repeat, as in follows/day=1/batch1/follows.csv.
    start = tables.index(table)
    while start > 0 and start - 1 in partition_indexes:  # as in day=1/follows.csv
        start -= 1
    return start


@lru_cache(maxsize=1024)
def _match_table(name: str) -> str | None:
    return next(iter(find_tables([name])), None)


def _expand_directories(sources: Iterable[Any]) -> list[Any]:
    expanded = []
    for source in sources:
        if is_storage_path(source) and source.is_directory() and not detect_lake_format(source):
            expanded += _expand_directories(filter(is_visible, source.list_children()))
        else:
            expanded.append(source)
    return expanded


def _find_uncommitted_files(sink: StoragePath, files: list[StoragePath]) -> list[StoragePath]:
    """Those of `files` that are not in the log of `sink`. Raises if a committed file is missing."""
    committed_names = read_committed_names(sink)
    # `files` may be a subset of the sink's files, such as one partition.
    if missing_names := committed_names - {file.name for file in files}:
        missing_names -= {file.name for file in _expand_directories([sink])}
    if missing_names:
        raise build_sink_error(f"The committed file {min(missing_names)} is missing from {sink}")
    uncommitted_files = [file for file in files if file.name not in committed_names]
    if len(uncommitted_files) == len(files):
        raise build_sink_error(f"{files[0]} is not committed")
    return uncommitted_files
