"""The saved friend graph: one Arrow IPC file, which is memory-mapped.

docs/saved-graphs.md gives the format. Every later release must open what this one writes.

Kernels check no bounds, so every array is validated before it reaches one: all ids and offsets
on first use, and each adjacency list when it is first read.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, BinaryIO, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from circlenet.engines.local.arrays import KeyArray, as_read_only
from circlenet.errors import DataError
from circlenet.graph.arrays import GraphArrays
from circlenet.graph.csr import Csr, Graph
from circlenet.graph.id_index import IdIndex, StringArray
from circlenet.graph.kernels.checksums import compute_checksums, verify_lists
from circlenet.graph.kernels.slices import gather_slices
from circlenet.graph.learned.model import NO_AGES, Ages, Model
from circlenet.graph.policy import PERSON_RULES, EncodedPolicy
from circlenet.inputs.formats.signature import SAVED_GRAPH_KEY, is_saved_graph_source
from circlenet.options import LinkRule, Score
from circlenet.paths import LocalPath
lazy from circlenet.graph.learned.features import COEFFICIENT_COUNT

VERSION = 3
# By version, the columns of adjacency lists and the boolean columns.
_LIST_COLUMNS = {1: ("friends", "follows")} | dict.fromkeys(
    (2, 3), ("friends", "follows", "excluded")
)
_MASK_COLUMNS = {1: (), 2: PERSON_RULES, 3: PERSON_RULES}
_LIST_TYPE = pa.large_list(pa.uint32())


def write_graph(stream: BinaryIO, arrays: GraphArrays, model: Model | None) -> None:
    arrays = arrays.compact_keys()
    ids = arrays.index.ids
    nicknames = arrays.nicknames
    size = arrays.graph.size
    excluded = arrays.policy.excluded
    if not len(excluded.offsets):
        excluded = Csr.from_arrays(np.zeros(size + 1, np.uint64), excluded.targets)
    lists = [arrays.graph.friends, arrays.follows, excluded]
    columns = {"id": _to_arrow_array(ids)}
    if nicknames:
        columns["nickname"] = _to_arrow_array(nicknames)
    for name, csr in zip(_LIST_COLUMNS[VERSION], lists, strict=True):
        columns[name] = _to_arrow_array(csr)
        columns[f"{name}_checksum"] = _to_arrow_array(compute_checksums(*csr))
    bitmaps = []
    for name in _MASK_COLUMNS[VERSION]:
        mask = getattr(arrays.policy, name)
        bitmap = np.packbits(np.zeros(size, bool) if mask is None else mask, bitorder="little")
        bitmaps.append(bitmap)
        columns[name] = pa.Array.from_buffers(pa.bool_(), size, [None, pa.py_buffer(bitmap)])
    if len(arrays.ages):
        columns["ages"] = _to_arrow_array((arrays.graph.friends.offsets, arrays.ages))
    model_fields = model and model._asdict()
    metadata = {
        "version": VERSION,
        "links": arrays.rule,
        "id_case": arrays.id_case,
        "checksum": _compute_file_checksum(arrays.rule, arrays.id_case, ids, lists, bitmaps),
        "nickname_checksum": _compute_crc32(*nicknames) if nicknames else None,
        "ages_checksum": _compute_crc32(arrays.ages) if len(arrays.ages) else None,
        "model": model_fields,
        "model_checksum": _compute_crc32(json.dumps(model_fields).encode()),
    }
    batch = pa.RecordBatch.from_arrays(
        list(columns.values()), list(columns), metadata={SAVED_GRAPH_KEY: json.dumps(metadata)}
    )
    with pa.ipc.new_file(stream, batch.schema) as writer:
        writer.write_batch(batch)


class GraphFile(GraphArrays):
    """An open saved graph. Opening reads only a few kilobytes; the data is validated lazily."""

    def __init__(self, path: LocalPath) -> None:
        self.path = path
        self.origin = f" in {path}"
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
        if not is_saved_graph_source([path]):
            raise DataError(f"{path} is not a saved friend graph. Make one with circlenet index.")
        with self._translate_errors():
            reader = pa.ipc.open_file(pa.memory_map(str(path.path)))
            self._metadata = json.loads(reader.schema.metadata[SAVED_GRAPH_KEY])
            self.version = self._metadata["version"]
            if self.version > VERSION:
                raise DataError(
                    f"{path} is a friend graph of version {self.version}, and this CircleNet"
                    f" reads up to version {VERSION}. Upgrade CircleNet, or index the data again."
                )
            self.rule = self._metadata["links"]
            self.id_case = self._metadata["id_case"]
            self._require_valid(self.version in _LIST_COLUMNS and self.rule in get_args(LinkRule))
            self._require_valid(reader.num_record_batches == 1)
            self._batch = reader.get_batch(0)
            self._batch.validate()
            self.person_count = self._batch.num_rows
            self.has_nicknames = self._metadata["nickname_checksum"] is not None
            self._ids = self._read_column("id", pa.int64(), pa.large_string())
            list_names = _LIST_COLUMNS[self.version]
            self._lists = [self._read_column(name, _LIST_TYPE) for name in list_names]
            self._checksums = [
                self._read_column(f"{name}_checksum", pa.uint32()) for name in list_names
            ]
            mask_names = _MASK_COLUMNS[self.version]
            self._bitmaps = [self._read_column(name, pa.bool_()) for name in mask_names]
            friends, self.follows = self._lists[:2]
            self.edge_count = len(friends.targets)
            self.follow_count = len(self.follows.targets)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the path, so that the receiving process maps the same file."""
        return GraphFile, (self.path,)

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        with self._translate_errors():
            checksum = _compute_file_checksum(
                self.rule, self.id_case, self._ids, self._lists, self._bitmaps
            )
            self._require_valid(checksum == self._metadata["checksum"])
            self._batch["id"].validate(full=True)
            for offsets, targets in self._lists:
                self._require_valid(offsets[0] == 0 and offsets[-1] == len(targets))
                self._require_valid((offsets[:-1] <= offsets[1:]).all())
        return _MappedGraph(self, self._lists, self._checksums)

    @cached_property
    def index(self) -> IdIndex:  # type: ignore[override]
        self._require_valid(self.graph)  # building the graph validates the ids
        return IdIndex(self._ids, None, self.id_case == "fold")

    @cached_property
    def policy(self) -> EncodedPolicy:  # type: ignore[override]
        self._require_valid(self.graph)  # building the graph validates the offsets and the bitmaps
        masks = (
            np.unpackbits(bitmap, count=self.person_count, bitorder="little").view(np.bool_)
            for bitmap in self._bitmaps
        )
        return EncodedPolicy(*self._lists[2:], *(mask if mask.any() else None for mask in masks))

    @cached_property
    def nicknames(self) -> StringArray | None:  # type: ignore[override]
        if not self.has_nicknames:
            return None
        with self._translate_errors():
            nicknames = self._read_column("nickname", pa.large_string())
            self._require_valid(_compute_crc32(*nicknames) == self._metadata["nickname_checksum"])
            self._batch["nickname"].validate(full=True)
        return nicknames

    @cached_property
    def ages(self) -> Ages:  # type: ignore[override]
        with self._translate_errors():
            if self.version < 3 or self._metadata["ages_checksum"] is None:
                return NO_AGES
            _, ages = self._read_column("ages", pa.large_list(pa.uint8()))
            self._require_valid(len(ages) == self.edge_count)
            self._require_valid(_compute_crc32(ages) == self._metadata["ages_checksum"])
        return ages

    @cached_property
    def model(self) -> Model | None:  # type: ignore[override]
        if self.version < 3:
            return None
        with self._translate_errors():
            fields = self._metadata["model"]
            checksum = _compute_crc32(json.dumps(fields).encode())
            self._require_valid(checksum == self._metadata["model_checksum"])
            if fields is None:
                return None
            model = Model(**fields | {"coefficients": tuple(map(float, fields["coefficients"]))})
            self._require_valid(model.score in get_args(Score))
            if model.score == "learned":
                self._require_valid(len(model.coefficients) == COEFFICIENT_COUNT)
        return model

    def get_arrow_column(self, name: str) -> Any:
        """The "id" or "nickname" column as an Arrow array, validated."""
        return _to_arrow_array(self.index.ids if name == "id" else self.nicknames)

    def build_corruption_error(self) -> DataError:
        return DataError(
            f"{self.path} is corrupt or truncated. Get a new copy, or make it again with"
            " circlenet index."
        )

    def _read_column(self, name: str, *allowed_types: Any) -> Any:
        """A zero-copy view of a column: a NumPy array, a `StringArray`, or offsets and values."""
        column = self._batch[name]
        self._require_valid(
            column.type in allowed_types and not column.null_count and not column.offset
        )
        buffers = column.buffers()
        if column.type == pa.bool_():
            return _view_buffer(buffers[1], pa.uint8(), (len(column) + 7) // 8)
        if pa.types.is_integer(column.type):
            return _view_buffer(buffers[1], column.type, len(column))
        offsets = _view_buffer(buffers[1], pa.int64(), len(column) + 1)
        if column.type == pa.large_string():
            return StringArray(offsets, _view_buffer(buffers[2], pa.uint8(), offsets[-1]))
        values = _view_buffer(buffers[3], column.type.value_type, len(column.values))
        return Csr.from_arrays(offsets, values) if column.type == _LIST_TYPE else (offsets, values)

    def _require_valid(self, condition: object) -> None:
        if not condition:
            raise self.build_corruption_error()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowException, OSError, LookupError, TypeError, ValueError:
            raise self.build_corruption_error() from None


class _MappedGraph(Graph):
    """A graph in a mapped file, which verifies each list against its checksum on first use."""

    def __init__(
        self, file: GraphFile, lists: list[Csr], checksums: list[NDArray[np.uint32]]
    ) -> None:
        super().__init__(lists[0], file.rule != "following")
        self._error_message = str(file.build_corruption_error())
        self._is_fully_verified = False
        is_verified = np.zeros((len(lists), self.size), np.bool_)
        self._is_friend_list_verified = is_verified[0]
        # Each column is a tuple of its offsets, targets, checksums and `is_verified` mask.
        self._friends_column, *self._other_columns = (
            (*csr, checksums[index], is_verified[index]) for index, csr in enumerate(lists)
        )

    def verify(self, nodes: KeyArray | None = None, hops: int = 1) -> None:
        if self._is_fully_verified:
            return
        if nodes is None or 4 * len(nodes) > self.size:
            for column in (self._friends_column, *self._other_columns):
                self._verify_column(column, np.arange(self.size))
            self._is_fully_verified = True
            return
        self._verify_column(self._friends_column, nodes)
        if hops == 2:
            for column in self._other_columns:
                self._verify_column(column, nodes)
            offsets = self.friends.offsets.view(np.int64)
            starts, stops = offsets[nodes], offsets[nodes + 1]
            neighbours = gather_slices(self.friends.targets, starts, stops - starts)
            self._verify_column(self._friends_column, neighbours)

    def verify_node(self, node: int) -> None:
        if not self._is_friend_list_verified[node]:
            self._verify_column(self._friends_column, [node])

    def _verify_column(self, column: tuple[NDArray[Any], ...], nodes: Any) -> None:
        offsets, targets, checksums, is_verified = column
        if not verify_lists(offsets, targets, checksums, np.array(nodes, np.int32), is_verified):
            raise DataError(self._error_message)


def _view_buffer(buffer: Any, arrow_type: Any, count: int) -> NDArray[Any]:
    """A NumPy view of an Arrow buffer. The caller reports a ValueError as corruption."""
    dtype = np.dtype(str(arrow_type))
    if count < 0:
        raise ValueError(f"count must not be negative, but is {count}")
    array = np.frombuffer(buffer or b"", dtype, count)
    if not array.flags.aligned:
        raise ValueError(f"buffer is not aligned for {dtype}")
    return as_read_only(array, dtype)


def _to_arrow_array(column: Any) -> Any:
    """An Arrow array built from buffers: no copy, and no import of pandas as with `pa.array`."""
    if isinstance(column, np.ndarray):
        arrow_type = pa.from_numpy_dtype(column.dtype)
        return pa.Array.from_buffers(arrow_type, len(column), [None, pa.py_buffer(column)])
    offsets, values = column
    row_count = len(offsets) - 1
    buffers = [None, pa.py_buffer(offsets)]
    if isinstance(column, StringArray):
        return pa.Array.from_buffers(pa.large_string(), row_count, [*buffers, pa.py_buffer(values)])
    child = _to_arrow_array(values)
    return pa.Array.from_buffers(pa.large_list(child.type), row_count, buffers, children=[child])


def _compute_file_checksum(
    rule: str, id_case: str | None, ids: Any, lists: list[Csr], bitmaps: list[Any]
) -> int:
    id_arrays = ids if isinstance(ids, StringArray) else [ids]
    offsets = (csr.offsets for csr in lists)
    return _compute_crc32(f"{rule} {id_case or ''}".encode(), *id_arrays, *offsets, *bitmaps)


def _compute_crc32(*buffers: Any) -> int:
    crc = 0
    for buffer in buffers:
        crc = zlib.crc32(buffer, crc)
    return crc
