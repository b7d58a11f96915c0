"""JSON documents that hold an app's whole database: a Django fixture, or a Firebase tree."""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from circlenet.inputs.formats.frames import build_text_column
from circlenet.inputs.formats.table_names import rank_table_names
from circlenet.inputs.model.table_schemas import LINK_TABLES
from circlenet.inputs.model.vocabulary import is_person_name, match_endpoint_name

type Rows = list[dict[str, Any]]

_MIN_EPOCH_SECONDS = 10**9


def split_django_fixture(items: list[Any]) -> dict[str, Rows]:
    """The rows of each model, under its table's name, if `items` come from `dumpdata`."""
    tables: dict[str, Rows] = defaultdict(list)
    try:  # a `match` statement would take several times as long
        for item in items:
            tables[item["model"].replace(".", "_")].append({"id": item.get("pk"), **item["fields"]})
    except AttributeError, KeyError, TypeError:
        return {}
    return dict(tables)


def split_firebase_tree(tree: dict[str, Any]) -> dict[str, Rows | pl.DataFrame]:
    """The rows of each node that maps ids to objects, if one of them is named for a table."""
    nodes = {
        name: node
        for name, node in tree.items()
        if isinstance(node, dict) and set(map(type, node.values())) == {dict}
    }
    ranks = rank_table_names(nodes)
    link_names = set(chain.from_iterable(ranks.get(table, ()) for table in LINK_TABLES))
    return {
        name: _list_links(name, node)
        if name in link_names and _is_keyed_by_pair(node)
        else list_keyed_rows(node)
        for name, node in (nodes if ranks else {}).items()
    }


def list_keyed_rows(node: dict[str, Any]) -> Rows:
    """A row for each key. A set such as `following: {ann: true}` becomes a list."""
    names = {name for row in node.values() for name in row}
    set_names = [
        name
        for name in names
        if match_endpoint_name(name, "follows")
        and all(_is_set(row[name]) for row in node.values() if name in row)
    ]
    rows = []
    for key, row in node.items():
        lists = {
            name: [id for id, flag in row.get(name, {}).items() if flag is not False]
            for name in sorted(set_names)
        }
        rows.append((row if "id" in row else {"id": key, **row}) | lists)
    return rows


def _is_set(value: Any) -> bool:
    """Whether `value` maps ids to flags or times. Any other value could be a status."""
    return isinstance(value, dict) and all(
        isinstance(marker, bool) or marker == {} or _is_time(marker) for marker in value.values()
    )


def _is_about_person(name: str) -> bool:
    return is_person_name(name) or match_endpoint_name(name, "follows") is not None


def _is_time(value: Any) -> bool:
    return isinstance(value, int | float) and value >= _MIN_EPOCH_SECONDS


def _is_keyed_by_pair(node: dict[str, Any]) -> bool:
    """Whether the second level of keys holds ids, and not the names of fields."""
    keys = set(chain.from_iterable(node.values()))
    return not any(_is_about_person(key) for key in keys if not key[-1:].isdecimal())


def _list_links(name: str, node: dict[str, Any]) -> Rows | pl.DataFrame:
    """A row for each pair of keys. Its value becomes a column that detection checks."""
    # Only the node's name gives the direction of the links.
    member_column = "follower" if name.lower().endswith("followers") else "friend"

    def get_attributes(value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            # The keys are the endpoints, so fields that name people would only compete with them.
            return {key: item for key, item in value.items() if not _is_about_person(key)}
        if isinstance(value, bool):
            return {"is_active": value}
        return {"time" if _is_time(value) else "status": value}

    values = list(chain.from_iterable(map(dict.values, node.values())))
    value_types = set(map(type, values))
    has_only_times = value_types == {int} and _is_time(min(values)) and max(values) < 2**63
    if has_only_times or value_types == {bool}:  # the usual cases, with no object for each row
        (value_column,) = get_attributes(values[0])
        owner_indexes = np.repeat(np.arange(len(node)), list(map(len, node.values())))
        return pl.DataFrame(
            {
                value_column: values,
                "user": build_text_column(name, node).gather(owner_indexes),
                member_column: build_text_column(name, chain.from_iterable(node.values())),
            }
        )
    return [
        get_attributes(value) | {"user": owner, member_column: member}
        for owner, members in node.items()
        for member, value in members.items()
    ]
