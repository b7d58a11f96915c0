"""The kinds of table that CircleNet reads, and the roles and traits of each."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

CIRCLENET_COLUMN_COUNT = 5


@dataclass(frozen=True)
class TableSchema:
    name: str
    # What a row is: a person's page, a link, an action, or a pair or an id given to one query.
    row_kind: Literal["page", "link", "action", "pair", "id"]
    # The id roles come first.
    roles: tuple[str, ...]
    # Roles that no query needs, so their absence is not reported.
    optional_roles: tuple[str, ...] = ()
    # The column index of each role in the CircleNet layout, which has five columns and no header.
    circlenet_layout: dict[str, int] = field(default_factory=dict)
    # Each row is a link from its first endpoint to its second, so their order matters.
    has_directed_links: bool = False

    @property
    def is_page_table(self) -> bool:
        """Each row has a unique id, and its other columns are that person's attributes."""
        return self.row_kind == "page"

    @property
    def is_link_table(self) -> bool:
        return self.row_kind == "link"

    @property
    def has_undirected_links(self) -> bool:
        return self.is_link_table and not self.has_directed_links

    @property
    def is_pair_table(self) -> bool:
        return self.row_kind == "pair"

    @property
    def is_id_list(self) -> bool:
        return self.row_kind == "id"

    @property
    def is_edge_table(self) -> bool:
        """Each row is a link or a pair, and needs both of its endpoints."""
        return self.is_link_table or self.is_pair_table

    @property
    def is_event_log(self) -> bool:
        """Each row needs a time, and may lack its second endpoint."""
        return self.row_kind == "action"

    @property
    def has_endpoints(self) -> bool:
        """Whether a row has two id roles rather than one."""
        return self.row_kind in ("link", "action", "pair")

    @property
    def id_roles(self) -> tuple[str, ...]:
        return self.roles[: 2 if self.has_endpoints else 1]

    @property
    def time_role(self) -> str:
        return "joined" if self.is_page_table else "time"

    def select_id_roles(self, roles: Collection[str]) -> tuple[str, ...]:
        return tuple(role for role in self.id_roles if role in roles)


TABLE_SCHEMAS = {
    schema.name: schema
    for schema in (
        TableSchema(
            "pages",
            "page",
            ("id", "nickname", "job_title", "region", "hobby", "joined", "last_seen"),
            ("joined", "last_seen"),
            {"id": 0, "nickname": 1, "job_title": 2, "region": 3, "hobby": 4},
        ),
        TableSchema(
            "follows",
            "link",
            ("follower", "followed", "time"),
            ("time",),
            {"follower": 1, "followed": 2, "time": 3},
            has_directed_links=True,
        ),
        TableSchema(
            "activity",
            "action",
            ("actor", "page", "action", "time"),
            circlenet_layout={"actor": 1, "page": 2, "action": 3, "time": 4},
        ),
        TableSchema("friends", "link", ("a", "b", "time"), ("time",), {"a": 1, "b": 2, "time": 3}),
        TableSchema("pairs", "pair", ("a", "b"), circlenet_layout={"a": 1, "b": 2}),
        TableSchema("test", "pair", ("a", "b"), circlenet_layout={"a": 1, "b": 2}),
        TableSchema("candidates", "pair", ("id", "suggested", "rank")),
        TableSchema("exclude", "pair", ("a", "b"), circlenet_layout={"a": 1, "b": 2}),
        TableSchema("never", "id", ("id",)),
    )
}
# The tables of a network. The others are given to one query, by the option of their name.
NETWORK_TABLES = ("pages", "follows", "activity", "friends")
LINK_TABLES = tuple(name for name, schema in TABLE_SCHEMAS.items() if schema.is_link_table)
TIME_ROLES = ("time", "joined", "last_seen")
