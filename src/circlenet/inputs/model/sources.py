"""The results of a format's reader: text or typed columns, with the source's metadata."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import polars as pl

from circlenet.errors import DataError
from circlenet.paths import StoragePath

SAMPLE_ROWS = 1000
BLOCK_ROWS = 1 << 19

# The key of a table of links that serves as follows or as friends, whichever a query needs.
EDGES_TABLE_KEY = "edges"
# The id assigned to the owner of an export of one person's lists.
ACCOUNT_OWNER_ID = "me"
# The sentinels for infinite dates. In a column such as deleted_at, 9999-12-31 means "never".
# So does 0001-01-01, which -infinity therefore avoids.
INFINITE_DATES = {"infinity": "9999-12-31", "-infinity": "0001-01-02"}


class UnreadableColumnError(DataError):
    """`read_blocks` was called with an unreadable column. The other columns are readable."""


class ForeignKey(NamedTuple):
    """A single-column foreign key."""

    column: str
    # The referenced table's name among the entries of its database.
    referenced_table: str
    referenced_column: str


class SourceMetadata(NamedTuple):
    """The properties that a source declares, which therefore need not be inferred."""

    # The first two columns are the endpoints of an edge.
    has_endpoints: bool = False
    is_undirected: bool = False
    # A blank second endpoint represents a person who has no edge.
    has_isolated_nodes: bool = False
    # It holds all the follows of one person, and no others.
    is_account_export: bool = False
    # The columns that the user may not read. They are blank in the sample, and `read_blocks` raises
    # UnreadableColumnError for them.
    withheld_columns: tuple[str, ...] = ()
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()


class TypedSource(Protocol):
    """A table whose columns have names and types, and which only this process can read."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str:
        """The format, for notices."""

    @property
    def metadata(self) -> SourceMetadata: ...

    def read_sample(self) -> tuple[pl.DataFrame, int]:
        """The first rows, and the total row count if that is cheap to compute, or else 0."""

    def read_blocks(self, columns: list[str]) -> Iterator[pl.DataFrame]: ...


def get_unreadable_columns(source: TypedSource | None) -> frozenset[str]:
    """The columns known so far to raise UnreadableColumnError. Only a database has any."""
    return frozenset(getattr(source, "unreadable_columns", ()))


@dataclass(frozen=True, eq=False)
class FrameSource:
    name: str
    kind: str
    frame: pl.DataFrame
    metadata: SourceMetadata = field(default_factory=SourceMetadata)

    def read_sample(self) -> tuple[pl.DataFrame, int]:
        return self.frame.head(SAMPLE_ROWS), 0

    def read_blocks(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        return self.frame[columns].iter_slices(BLOCK_ROWS)


class ColumnDefect(NamedTuple):
    """Why a column of rewritten text lacks its true values. An error if the column is used."""

    column_index: int
    message: str
    affects_only_ids: bool = False


class RewrittenText(NamedTuple):
    """A table that its reader has written to a temporary file as CSV or JSON Lines.

    This lets a sheet share the title and header detection of text, and lets executors read it.
    """

    path: StoragePath
    kind: str
    # The term for a line of that file in messages: "row" or "item".
    unit: str
    defects: tuple[ColumnDefect, ...] = ()


class DeferredText(NamedTuple):
    """An entry of a container that is rewritten only if a query uses it."""

    rewrite: Callable[[], RewrittenText]


class ContainerContents(NamedTuple):
    """The tables of a source that is read like a directory."""

    # Files, typed sources or rewritten text, by their user-visible name.
    entries: Mapping[str, Any]
    # Each table's entries, if the format defines them. Otherwise tables are found by name.
    tables: Mapping[str, list[str]] | None = None


def build_graph_contents(
    name: str,
    kind: str,
    edges: pl.DataFrame,
    nodes: pl.DataFrame,
    undirected: bool,
) -> ContainerContents:
    """`edges` starts with the columns source and target, and `nodes` with id."""
    ids = nodes["id"].cast(edges["source"].dtype)
    endpoints = pl.concat([edges["source"], edges["target"]])
    isolated_nodes = ids.filter(~ids.is_in(endpoints.implode())).to_frame("source")
    metadata = SourceMetadata(has_endpoints=True, is_undirected=undirected, has_isolated_nodes=True)
    entries = {
        "edges": FrameSource(
            name, kind, pl.concat([edges, isolated_nodes], how="diagonal"), metadata
        ),
        "nodes": FrameSource(name, kind, nodes),
    }
    return ContainerContents(entries, {EDGES_TABLE_KEY: ["edges"], "pages": ["nodes"]})
