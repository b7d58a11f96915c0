"""A saved friend graph as the DATA of a friend query."""

from collections.abc import Callable, Hashable
from typing import Self, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from circlenet.engines.base import Frame, Operators, ParsedTable
from circlenet.engines.local.id_encoder import LocalIdEncoder
from circlenet.errors import MissingInputError, UsageError, require_choice
from circlenet.friends.sources.base import GraphSource
from circlenet.graph.arrays import GraphArrays
from circlenet.graph.csr import Csr, Graph
from circlenet.graph.id_index import IdIndex
from circlenet.graph.learned.model import Ages, Model
from circlenet.graph.policy import EncodedPolicy
from circlenet.graph.storage import GraphFile
from circlenet.inputs.model.table_schemas import LINK_TABLES
from circlenet.inputs.parsing.values import IS_SELECTED, get_key_column
from circlenet.messages import format_count
from circlenet.options import LinkRule
from circlenet.paths import LocalPath
from circlenet.tables.context import QueryContext
from circlenet.tables.loader import load_table, load_unencoded_table
from circlenet.tables.resolution import NamedTable


class SavedGraph(GraphSource):
    """If there is a pages table too, it supplies the groups, and its nicknames take precedence."""

    id_encoder: LocalIdEncoder

    def __init__(
        self,
        context: QueryContext,
        table: NamedTable,
        rule: LinkRule | None,
        names: bool | None,
        same: str | None,
        known_only: bool,
    ) -> None:
        self.context = context
        path = table.snapshot.sources[0]
        if self.distributed_engine is not None or not isinstance(path, LocalPath):
            raise UsageError(f"{path} is a saved friend graph, which only the local engine reads.")
        self.name = str(path)
        self._snapshot = table.snapshot
        file = context.reader.cache.get_or_compute(
            ("graph file", table.snapshot), [table.snapshot], lambda: GraphFile(path)
        )
        self.file = file
        self.rule = file.rule
        self.id_case = file.id_case
        self.edge_count = file.edge_count
        self.follow_count = file.follow_count
        self.has_other_follows = True
        self.id_encoder = self.get_or_compute(
            "keys",
            lambda _: LocalIdEncoder(file.person_count, pl.Series(file.get_arrow_column("id"))),
        )
        self._validate_options(table, rule, known_only)
        self.id_case = self.id_case or table.options.id_case
        self.group_role = context.resolve_page_column(same) if same else None
        pages = context.find_table("pages") if names is not False else None
        self._has_page_nicknames = pages is not None and "nickname" in pages.roles
        self.has_nicknames = file.has_nicknames or self._has_page_nicknames
        if names and not self.has_nicknames:
            raise MissingInputError(f"{path} has no nicknames. Name a table of them with --pages.")
        links = format_count(file.edge_count // (2 if self.is_symmetric else 1), "link")
        people = format_count(file.person_count, "person", "people")
        context.messages.log_info(
            f"Opened the friend graph in {path}: {people} and {links} (--links {file.rule})."
        )

    @property
    def operators(self) -> Operators:
        context = self.context
        return self.engine.create_operators(
            context.plan, self.id_encoder, self.edge_count, lambda: 0, context.plan_log.add
        )

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[Self], Value]) -> Value:
        snapshots = [self._snapshot]
        if pages := self.context.tables.get("pages"):
            snapshots.append(pages.snapshot)
        cache = self.context.reader.cache
        return cache.get_or_compute((key, *snapshots), snapshots, lambda: compute(self))

    def get_graph(self) -> Graph:
        return self.file.graph

    def get_follow_lists(self) -> Csr:
        return self.file.follows

    def get_id_index(self) -> IdIndex:
        return self.file.index

    def build_arrays(self, policy: EncodedPolicy) -> GraphArrays:
        is_unchanged = not (self._has_page_nicknames or self.policy.rules)
        return self.file if is_unchanged else super().build_arrays(policy)

    def get_stored_policy(self) -> EncodedPolicy:
        if self.policy.rules:  # merging them reads all the stored lists
            self.get_graph().verify()
        return self.file.policy

    def get_stored_model(self) -> Model | None:
        return self.file.model

    def get_ages(self) -> Ages:
        return self.file.ages

    def get_parsed_tables(self) -> dict[str, ParsedTable]:
        if self.file.version == 1:
            self.context.messages.log_info(
                f"{self.name} is of version 1, which holds no blocks or opt-outs. To add them, make"
                " it again with circlenet index."
            )
        pages = self.context.find_table("pages")
        return {"pages": load_unencoded_table(self.context, pages, ["id"])} if pages else {}

    def normalize_ids(self, ids: pl.Series) -> pl.Series:
        return ids  # version 1 may hold two forms of one id, so the index tries the exact one first

    def get_member_mask(self) -> NDArray[np.bool_]:
        return np.ones(self.file.person_count, np.bool_)

    def get_edges(self) -> Frame:
        return self._to_edge_frame(self.get_graph().friends)

    def get_follows(self) -> Frame:
        return self._to_edge_frame(self.get_follow_lists())

    def get_people(self) -> Frame:
        keys = pl.int_range(self.file.person_count, dtype=pl.Int32, eager=True)
        return self.engine.create_frame(keys.to_frame("id"))

    def get_nickname_rows(self) -> Frame:
        if self._has_page_nicknames:
            return self._load_page_column("nickname", "nickname")
        nicknames = pl.Series(self.file.get_arrow_column("nickname")).replace("", None)
        people = self.collect_local(self.get_people())
        return self.engine.create_frame(people.with_columns(nickname=nicknames))

    def get_group_rows(self) -> Frame:
        assert self.group_role
        column = get_key_column(self.group_role)
        return self._load_page_column(self.group_role, column).rename({column: "group"})

    def _to_edge_frame(self, lists: Csr) -> Frame:
        self.get_graph().verify()
        return self.engine.create_frame(lists.to_edges())

    def _load_page_column(self, role: str, column: str) -> Frame:
        """`id` and `column` of the pages of the people in the graph, with the graph's keys."""
        table = load_table(self.context, "pages", [role], page_roles=[role], labels=())
        pages = self.engine.collect(table.id_encoder.decode(table.pages.select("id", column), "id"))
        encoded_pages = pages.with_columns(self.find_local_keys(pages["id"])).drop_nulls("id")
        return self.engine.create_frame(encoded_pages)

    def _has_rejected_people(self) -> bool:
        """Whether a --where on pages rejects someone who is in the graph."""
        context = self.context
        if not context.has_page_conditions:
            return False
        rows = load_unencoded_table(context, context.require_table("pages"), ["id"]).rows
        pages = self.engine.collect(rows.select("id", IS_SELECTED))
        rejected_ids = pages.filter(~pl.col(IS_SELECTED))["id"]
        return self.find_local_keys(rejected_ids).null_count() < len(rejected_ids)

    def _validate_options(self, table: NamedTable, rule: LinkRule | None, known_only: bool) -> None:
        """Raise for an option that would change the links, which needs the original tables."""
        if rule is not None:
            require_choice("--links", rule, get_args(LinkRule))
        tables, options = self.context.tables, table.options
        conflicts = {
            f"--links {rule}": rule not in (None, self.rule),
            f"--id-case {options.id_case}": options.id_case not in (None, self.id_case or "exact"),
            "--known-only": known_only,
            "--columns": options.columns,
            "--where": options.where or self._has_rejected_people(),
            "a table of links": sum(name in tables for name in LINK_TABLES) > 1,
        }
        for option, is_conflict in conflicts.items():
            if is_conflict:
                raise UsageError(
                    f"{self.name} is a friend graph that was saved with --links {self.rule}, and"
                    f" {option} cannot change it. Leave it out, or pass it to circlenet index."
                )
