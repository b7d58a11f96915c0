"""One JSON document, whose tables are rewritten as JSON Lines."""

import json
import re
from collections.abc import Iterable
from itertools import batched, chain, islice
from typing import Any

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.table_names import match_table_name
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.inputs.model.sources import (
    BLOCK_ROWS,
    ContainerContents,
    FrameSource,
    RewrittenText,
    SourceMetadata,
    build_graph_contents,
)
from circlenet.inputs.model.table_schemas import NETWORK_TABLES
from circlenet.inputs.model.vocabulary import is_known_column_name
from circlenet.paths import StoragePath
lazy from circlenet.inputs.formats import json_arrays
lazy from circlenet.inputs.formats.documents import (
    read_document_chunks,
    read_document_text,
    translate_format_errors,
)
lazy from circlenet.inputs.formats.frames import (
    build_attribute_frame,
    build_pairs_frame,
    build_text_column,
)
lazy from circlenet.inputs.formats.json_exports import (
    list_keyed_rows,
    split_django_fixture,
    split_firebase_tree,
)

# A smaller file is parsed whole, so that a syntax error is reported with its line and column.
_MIN_STREAMING_BYTES = 1 << 20
_ENCODING_BATCH_ROWS = 2000


def is_json_document(head: bytes) -> bool:
    """Whether `head` starts one JSON document, as opposed to JSON Lines with a row per line."""
    if not head.lstrip().startswith((b"[", b"{")):
        return False
    if re.match(rb'\s*\[\s*(\{\s*["}]|\[|"[^"]*"\s*[,\]]|\]\s*$)', head):
        return True
    if not re.match(rb'\s*\{\s*"', head):
        return False
    lines = head.strip().split(b"\n")
    if len(lines) > 1:
        return not any(re.match(rb"\{.*\}\s*$", line) for line in lines[:2])
    try:
        record = json.loads(lines[0])
    except ValueError, RecursionError:
        # The first line is longer than `head`, which a row rarely is.
        document_start = rb'\s*\{\s*"[^"]*"\s*:\s*[\[{]|.{0,200}"(nodes|links)": ?\['
        return re.match(document_start, lines[0]) is not None
    readers = (_is_adjacency_map, _find_row_arrays, _extract_rows, split_firebase_tree)
    return any(read_rows(record) for read_rows in readers)


def load_json(path: StoragePath, text: str) -> Any:
    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            keys = pl.Series([ascii(key) for key, _ in pairs])
            duplicate_key = keys.filter(keys.is_duplicated())[0]
            raise DataError(f"{path} has the key {duplicate_key} twice in one object. Keep one.")
        return record

    with translate_format_errors("JSON", path):
        return json.loads(text, object_pairs_hook=build_object)


def open_json(path: StoragePath, encoding: str, storage: TemporaryStorage) -> ContainerContents:
    name = str(path)
    if path.get_size() >= _MIN_STREAMING_BYTES and (text := _stream_rows(path, encoding, storage)):
        return ContainerContents({path.name: text})
    document = load_json(path, read_document_text(path, encoding))
    if isinstance(document, dict):
        document = _extract_rows(document) or document
    arrays: dict[str, Any]
    if isinstance(document, dict):
        nodes = {} if _is_adjacency_map(document) else split_firebase_tree(document)
        arrays = nodes | _find_row_arrays(document)
    else:
        arrays = split_django_fixture(document) if isinstance(document, list) else {}
    if arrays:
        links = arrays.get("links", arrays.get("edges"))
        if "nodes" in arrays and links is not None:
            return _open_node_link_graph(name, arrays["nodes"], links, document.get("directed"))
        entries = {
            key: _open_row_array(f"{name}, {key}", rows, storage)
            for key, rows in arrays.items()
            if len(rows) or match_table_name(key)
        }
        return ContainerContents(entries)
    if isinstance(document, dict) and _is_adjacency_map(document):
        # Only the file's name gives the direction of the links.
        role = "followers" if path.name.lower().startswith("followers") else "friends"
        document = [{"user": user, role: list(members or ())} for user, members in document.items()]
    if not isinstance(document, list):
        raise DataError(
            f"{name} is JSON, but neither an array of objects nor an object of friend lists. Save"
            " its rows as one of those, or as CSV."
        )
    return ContainerContents({path.name: _open_row_array(name, document, storage)})


def _stream_rows(
    path: StoragePath, encoding: str, storage: TemporaryStorage
) -> RewrittenText | None:
    """Rewrite an array of rows. Returns None for any other document, and for a malformed one."""
    source_chunks = read_document_chunks(path, json_arrays.CHUNK_BYTES, encoding)
    chunks = json_arrays.split_array_items(source_chunks)
    try:
        first_chunk = next(chunks)
        first_items = first_chunk.decode(errors="replace").split("\n")[:-1]
        rows = load_json(path, f"[{','.join(first_items)}]")
        if set(map(type, rows)) != {dict} or split_django_fixture(rows):
            return None
        return _write_lines(str(path), chain([first_chunk], chunks), storage)
    except json_arrays.MalformedArrayError, DataError:  # parsing it whole gives the exact error
        return None


def _extract_rows(record: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of a table that is stored as an object, in any of pandas' orients."""
    data = record.get("data")
    column_names = record.get("columns")
    if isinstance(data, list) and isinstance(record.get("schema"), dict):
        return data
    if isinstance(data, list) and isinstance(column_names, list):
        if not all(isinstance(row, list) and len(row) == len(column_names) for row in data):
            return None
        return [dict(zip(map(str, column_names), row, strict=True)) for row in data]
    values = list(record.values())
    if set(map(type, values)) not in ({list}, {dict}):
        return None
    has_equal_lengths = len(set(map(len, values))) == 1
    if has_equal_lengths and _are_column_names(record) and not _find_row_arrays(record):
        if isinstance(values[0], dict):
            if not all(map(str.isdecimal, values[0])):
                return None  # one row, with nested fields
            values = [[column.get(key) for key in values[0]] for column in values]
        return [dict(zip(record, row, strict=True)) for row in zip(*values, strict=True)]
    if isinstance(values[0], dict) and _are_column_names(values[0]):
        return list_keyed_rows(record)
    return None


def _are_column_names(keys: Iterable[str]) -> bool:
    sampled_keys = list(islice(keys, 20))
    # Ids may be user1 and user2, so numbered names do not count.
    names = [key for key in sampled_keys if not key[-1:].isdecimal()]
    known_count = max(
        sum(is_known_column_name(name, table) for name in names) for table in NETWORK_TABLES
    )
    return known_count >= max(2, len(sampled_keys) / 3)


def _is_adjacency_map(record: dict[str, Any]) -> bool:
    """Whether `record` maps each id to the ids of its neighbours."""
    value_types = set(map(type, record.values()))
    # Firebase stores a list as keys with the value true, and NetworkX with the value {}.
    if value_types == {dict}:
        markers = [marker for members in record.values() for marker in members.values()]
        return bool(markers) and all(marker is True or marker == {} for marker in markers)
    return list in value_types and value_types <= {list, type(None)}


def _find_row_arrays(record: dict[str, Any]) -> dict[str, list[Any]]:
    """The arrays of rows in `record`, or {} if all of them are empty."""
    arrays = {
        key: value
        for key, value in record.items()
        if isinstance(value, list) and (not value or type(value[0]) in (dict, list))
    }
    return arrays if any(arrays.values()) else {}


def _open_row_array(
    name: str, rows: list[Any] | pl.DataFrame, storage: TemporaryStorage
) -> RewrittenText | FrameSource:
    if isinstance(rows, pl.DataFrame):
        blocks = (block.write_ndjson().encode() for block in rows.iter_slices(BLOCK_ROWS))
        return _write_lines(name, blocks, storage)
    if set(map(type, rows)) == {list} and set(map(len, rows)) == {2}:
        with translate_format_errors("pairs of ids", name):
            pairs = build_pairs_frame(rows)
        return FrameSource(name, "JSON", pairs, SourceMetadata(has_endpoints=True))
    if rows and not isinstance(rows[0], dict):
        raise DataError(f"{name} is an array of neither objects nor pairs. Save it as CSV.")
    # One call of the encoder for each row would take several times as long.
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    arrays = (encode(batch).encode() for batch in batched(rows, _ENCODING_BATCH_ROWS, strict=False))
    chunks = chain.from_iterable(json_arrays.split_array_items([array]) for array in arrays)
    return _write_lines(name, chunks, storage)


def _write_lines(name: str, chunks: Iterable[bytes], storage: TemporaryStorage) -> RewrittenText:
    with storage.allocate_path(name) as path, path.create() as stream:
        stream.writelines(chunks)
    return RewrittenText(path, "JSON", "item")


def _open_node_link_graph(
    name: str, nodes: list[Any], links: list[Any], is_directed: object
) -> ContainerContents:
    """Read NetworkX's and D3's node-link format. If nodes have no ids, links hold their indexes."""
    with translate_format_errors("a graph of nodes and links", name):
        endpoints = {key: [link.pop(key) for link in links] for key in ("source", "target")}
        has_integer_endpoints = set(map(type, endpoints["source"])) <= {int}
        if all("id" in node for node in nodes):
            ids = [node.pop("id") for node in nodes]
        elif has_integer_endpoints:
            ids = list(range(len(nodes)))
        else:
            ids = [node.pop("name") for node in nodes]
        if has_integer_endpoints and not _to_text_set(endpoints["source"]) <= _to_text_set(ids):
            endpoints = {key: [ids[index] for index in endpoints[key]] for key in endpoints}
        edge_frame = build_attribute_frame(name, endpoints, links)
        node_frame = build_attribute_frame(name, {"id": ids}, nodes)
    is_undirected = is_directed is False
    return build_graph_contents(name, "JSON", edge_frame, node_frame, undirected=is_undirected)


def _to_text_set(values: Iterable[Any]) -> set[str | None]:
    return set(build_text_column("", values).unique())
