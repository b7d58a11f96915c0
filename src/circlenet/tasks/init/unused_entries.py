"""Proposing the entries of DATA that no table uses as links, as pages, or as parts of activity."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from circlenet.errors import DataError
from circlenet.inputs.formats.table_names import split_stem
from circlenet.inputs.model.ambiguity import Ambiguity, Resolution
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.model.sources import ForeignKey
from circlenet.inputs.model.table_schemas import LINK_TABLES, TABLE_SCHEMAS
from circlenet.inputs.model.vocabulary import is_credential_name
from circlenet.tables.context import QueryContext
from circlenet.tables.dataset import Dataset
from circlenet.tables.resolution import NamedTable
lazy from circlenet.inputs.formats.databases.table import quote_identifier

# Each entry is sampled, so only this many are proposed.
_MAX_ENTRIES = 200


class UnusedEntries:
    def __init__(self, dataset: Dataset, context: QueryContext) -> None:
        self._dataset = dataset
        self._context = context
        self._names = context.ignored_entries[:_MAX_ENTRIES]
        pages = context.tables.get("pages")
        self._page_entries = pages.snapshot.names if pages else ()

    def propose_tables(self) -> list[Ambiguity]:
        tables = self._context.tables
        proposals = []
        link_entries = {}
        if tables.keys().isdisjoint(LINK_TABLES):
            link_entries = {name: list(self._propose_links(name)) for name in self._names}
            resolutions = tuple(item for items in link_entries.values() for item in items)
            proposals.append(Ambiguity("follows: no table is named for links", resolutions))
        if "pages" not in tables:
            resolutions = tuple(
                Resolution(f"{name} has a row for each person", ("--pages", name))
                for name in self._names
                if self._could_be_pages(name)
            )
            proposals.append(Ambiguity("pages: no table is named for people", resolutions))
        if parts := list(filter(None, map(self._propose_activity_part, self._names))):
            options = tuple(word for part in parts for word in ("--activity", part))
            proposals.append(
                Ambiguity(
                    "activity: some unused tables have an actor and a time",
                    (Resolution("their rows are actions (leave out any that are not)", options),),
                )
            )
        return [proposal for proposal in proposals if proposal.resolutions]

    def _propose_links(self, name: str) -> Iterator[Resolution]:
        for table, noun in (("follows", "follows"), ("friends", "friendships")):
            if not (schema := self._detect_schema(name, table)):
                continue
            id_roles = TABLE_SCHEMAS[table].id_roles
            options = (f"--{table}", name)
            if schema.form == "lists" or set(id_roles) <= schema.columns.roles.keys():
                if len({key.referenced_table for key in self._list_keys(schema, id_roles)}) < 2:
                    yield Resolution(f"{name} holds {noun}", options)
            elif table == "follows" and (ambiguity := schema.columns.ambiguities.get(id_roles[0])):
                for condition, more_options in ambiguity.resolutions:
                    yield Resolution(
                        f"{name} holds {noun}, and {condition}", options + more_options
                    )

    def _could_be_pages(self, name: str) -> bool:
        schema = self._detect_schema(name, "pages")
        return schema is not None and {"id", "nickname"} <= schema.columns.roles.keys()

    def _propose_activity_part(self, name: str) -> str | None:
        """The entry's name, or a select if its foreign keys say more than its columns' names."""
        schema = self._detect_schema(name, "activity")
        if schema is None or "time" not in schema.columns.roles:
            return None
        names, metadata = schema.columns.names, schema.metadata
        columns = {role: names[index] for role, index in schema.columns.roles.items()}
        person_columns = self._list_person_columns(schema)
        detected_columns = dict(columns)
        if len(person_columns) == 1 and columns.get("page") != person_columns[0]:
            columns["actor"] = person_columns[0]
        # A session has a token, and a profile has one row for each person.
        is_profile = metadata.primary_key == (columns.get("actor"),)
        if "actor" not in columns or is_profile or any(map(is_credential_name, names)):
            return None
        if columns["actor"] not in person_columns or columns.get("page") in person_columns:
            return name
        if owner := self._find_owner(name, schema):
            return self._build_select(name, columns, owner)
        return name if columns == detected_columns else self._build_select(name, columns)

    def _find_owner(self, name: str, schema: SourceSchema) -> tuple[ForeignKey, str] | None:
        """The key to the one thing that a row is about, such as a post, and that thing's owner."""
        owners = [
            (key, owner_columns[0])
            for key in schema.metadata.foreign_keys
            if key.referenced_table not in (name, *self._page_entries)
            and (parent := self._detect_schema(key.referenced_table, "activity"))
            and len(owner_columns := self._list_person_columns(parent)) == 1
        ]
        return owners[0] if len(owners) == 1 else None

    def _build_select(
        self, name: str, columns: dict[str, str], owner: tuple[ForeignKey, str] | None = None
    ) -> str:
        items: dict[str, str] = {
            role: f"a.{quote_identifier(columns[role])}"
            for role in ("actor", "action", "time")
            if role in columns
        }
        source = f"{self._get_source(name).identifier} a"
        if owner:
            key, owner_column = owner
            items["page"] = f"b.{quote_identifier(owner_column)}"
            parent = self._get_source(key.referenced_table).identifier
            parent_key, child_key = map(quote_identifier, (key.referenced_column, key.column))
            source += f" left join {parent} b on b.{parent_key} = a.{child_key}"
        return (
            f"select {', '.join(f'{item} as {role}' for role, item in items.items())} from {source}"
        )

    def _list_person_columns(self, schema: SourceSchema) -> list[str]:
        keys = schema.metadata.foreign_keys
        return [key.column for key in keys if key.referenced_table in self._page_entries]

    def _list_keys(self, schema: SourceSchema, roles: tuple[str, ...]) -> list[ForeignKey]:
        indexes = (schema.columns.roles[role] for role in roles if role in schema.columns.roles)
        names = [schema.columns.names[index] for index in indexes]
        return [key for key in schema.metadata.foreign_keys if key.column in names]

    def _get_source(self, name: str) -> Any:
        snapshot = self._dataset.find_entry(name)
        assert snapshot
        return snapshot.sources[0]

    def _detect_schema(self, name: str, table: str) -> SourceSchema | None:
        """The schema that the entry `name` would have as `table`, or None if it cannot be read."""
        if self._dataset.sources.directory and not split_stem(name):  # an unknown extension
            return None
        options = replace(self._dataset.options.default_options, layout=None)
        try:
            if not (snapshot := self._dataset.find_entry(name)):
                return None
            return self._context.reader.detect_schema(NamedTable(table, snapshot, options))
        except DataError:
            return None
