"""A file's first bytes, from which its format is detected."""

from collections.abc import Sequence
from typing import Any

from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing import streams
from circlenet.paths import StoragePath, is_storage_path

_HEAD_BYTES = 8192
# gzip, bzip2, xz and Zstandard.
_COMPRESSION_MAGIC = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
# The key of a saved friend graph's metadata, which is in the schema at the start of the file.
SAVED_GRAPH_KEY = b"circlenet.friend_graph"


def is_saved_graph(head: bytes) -> bool:
    return head.startswith(b"ARROW1") and SAVED_GRAPH_KEY in head


def is_saved_graph_source(sources: Sequence[Any]) -> bool:
    """Whether a table's only source is a saved friend graph."""
    if len(sources) != 1 or not is_storage_path(sources[0]):
        return False
    path = sources[0]
    return path.exists() and not path.is_directory() and is_saved_graph(read_head(path))


def read_head(path: StoragePath) -> bytes:
    """The file's first bytes, decompressed, without a byte order mark, and with UTF-16 as UTF-8."""
    with path.open() as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith(_COMPRESSION_MAGIC):
            file.seek(0)
            with streams.open_text(file, str(path), SourceSchema("", "delimited")) as stream:
                head = stream.read(_HEAD_BYTES)
    if head.startswith(streams.UTF16_BOMS):
        return head.decode("utf-16", "replace").encode()
    return head.removeprefix(b"\xef\xbb\xbf")
