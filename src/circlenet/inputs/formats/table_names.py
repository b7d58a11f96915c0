"""Matching the entry names of a directory, a database or an archive to tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from circlenet.inputs.model.sources import EDGES_TABLE_KEY
from circlenet.inputs.model.table_schemas import LINK_TABLES
from circlenet.inputs.model.vocabulary import split_words

# For each table, CircleNet's names and then those that apps use. Earlier groups rank higher.
_TABLE_ALIASES = {
    "pages": (
        "pages users circlenetpage",
        "user accounts account people persons person members member nodes nodelist vertices",
        "profiles profile",
    ),
    "follows": ("follows", "follow followers follower following followings"),
    "activity": (
        "activity activitylog accesslogs",
        "events event eventlog activities actions visits pageviews interactions",
    ),
    "friends": ("friends", "friendships friendship friend"),
    EDGES_TABLE_KEY: ("edges edgelist", "relationships relations connections links"),
}
# Prefixes that do not change a name's meaning, as in user_follows.
NAME_PREFIXES = {"user", "users", "app", "auth", "account", "public", "tbl", "wp"}
# Suffixes that export tools add to a name, besides a date.
_NAME_SUFFIXES = ("rows", "export", "table")
# When names are ranked, having a suffix counts as this many prefix words.
_SUFFIX_PENALTY = 10
_EXTENSIONS = (
    "csv tsv psv txt dat parquet pq json jsonl ndjson js html xlsx xlsm xls ods db sqlite sqlite3"
    " graphml gexf gml net mtx dot gdf adjlist zip tar tgz gz zst zstd bz2 xz snappy"
)
# With this extension a sheet's name matches no table, and an option can still name the sheet.
HIDDEN_SHEET_SUFFIX = ".hidden"
_EXPORT_FILE_NAME = re.compile(r"follow(ers?|ing)([-_ ](part)?\d+)?\.[a-z.]+", re.IGNORECASE)


class _NameMatch(NamedTuple):
    table: str
    # The penalty for the name's affixes, then the index of its alias group. The lowest is best.
    rank: tuple[int, int]


def rank_table_names(names: Collection[str]) -> dict[str, dict[str, tuple[int, int]]]:
    """For each table, the entries that are named for it, with their ranks. The lowest is best."""
    shared_prefixes = _find_shared_prefixes(names)
    ranks: dict[str, dict[str, tuple[int, int]]] = {}
    for name in names:
        if match := _match_name(name, shared_prefixes):
            ranks.setdefault(match.table, {})[name] = match.rank
    return ranks


def find_tables(names: Collection[str]) -> dict[str, list[str]]:
    """For each table, the entries with its best-ranked name. More than one is ambiguous."""
    tables = {
        table: [name for name, rank in ranks.items() if rank == min(ranks.values())]
        for table, ranks in rank_table_names(names).items()
    }
    if not tables.keys().isdisjoint(LINK_TABLES):
        tables.pop(EDGES_TABLE_KEY, None)
    return tables


def match_table_name(name: str) -> str | None:
    """The table that the file name `name` denotes, if any."""
    match = _match_name(name, ())
    return match.table if match and match.table != EDGES_TABLE_KEY else None


def is_pages_name(name: str) -> bool:
    """Whether `name` ends in a word for people, as social_user and auth.users do."""
    return _find_alias(split_words(name)[-1:], ["pages"]) is not None


def is_export_file_name(name: str) -> bool:
    """Whether `name` is that of a file in an account export, such as followers_1.json."""
    return _EXPORT_FILE_NAME.fullmatch(name) is not None


def split_stem(name: str) -> list[str]:
    """The words of a file name without its extensions, or [] if an extension is unknown."""
    base_name = name.rpartition("/")[2]
    stem, *extensions = base_name.split(".")
    if not set(_EXTENSIONS.split()).issuperset(map(str.lower, extensions)):
        return []
    words = split_words(stem)
    return words[:1] if is_export_file_name(base_name) else words


def strip_suffixes(words: list[str]) -> list[str]:
    """Remove the trailing numbers and words that export tools add. The first word is kept."""
    while len(words) > 1 and (words[-1] in _NAME_SUFFIXES or words[-1].isdecimal()):
        words = words[:-1]
    return words


def _find_shared_prefixes(names: Collection[str]) -> set[tuple[str, ...]]:
    """The prefixes to ignore: those that several entries share, if one is the pages or the edges.

    Django prefixes each table with its app's name, and users prefix files with the network's.
    """
    stems = list(map(split_stem, names))
    prefix_counts = Counter(
        tuple(words[:length]) for words in stems for length in range(1, len(words))
    )
    prefixes = {
        tuple(words[:-1])
        for words in stems
        if prefix_counts[tuple(words[:-1])] > 1
        and _find_alias(words[-1:], ("pages", EDGES_TABLE_KEY))
    }
    if "auth_user" in names:
        prefixes |= {(words[0],) for words in stems if _find_alias(words[1:], LINK_TABLES)}
    return prefixes


def _match_name(name: str, shared_prefixes: Collection[tuple[str, ...]]) -> _NameMatch | None:
    """Match `name` to a table. The fewer affixes must be removed, the better its rank."""
    stem = split_stem(name)
    words = strip_suffixes(stem)
    suffix_penalty = _SUFFIX_PENALTY if len(words) < len(stem) else 0
    shared_length = max(
        (len(prefix) for prefix in shared_prefixes if tuple(words[: len(prefix)]) == prefix),
        default=0,
    )
    for prefix_length in range(len(words)):
        start = shared_length if prefix_length >= shared_length else 0
        if not NAME_PREFIXES.issuperset(words[start:prefix_length]):
            continue
        if alias := _find_alias(words[prefix_length:], _TABLE_ALIASES):
            table, group_index = alias
            return _NameMatch(table, (prefix_length + suffix_penalty, group_index))
    return None


def _find_alias(words: list[str], tables: Iterable[str]) -> tuple[str, int] | None:
    """The first of `tables` that has `words` as an alias, and the index of that alias's group."""
    alias = "".join(words)
    for table in tables:
        for group_index, group in enumerate(_TABLE_ALIASES[table]):
            if alias in group.split():
                return table, group_index
    return None
