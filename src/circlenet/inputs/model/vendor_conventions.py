"""The conventions of the particular programs that write input files.

The general rules call this module, and name no vendor themselves. Its functions take only text and
numbers, so that every input layer can import it.
"""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

# The text that a marker is searched for in. Each location determines one setting:
#   file_name (in lower case): the layout
#   first_line: the separator; the line is a directive, not a row
#   leading_comments: the graph type
#   last_line (of the sample, ignoring blank lines): the separator; the rows are not lists
type MarkerLocation = Literal["file_name", "first_line", "leading_comments", "last_line"]


class Marker(NamedTuple):
    """A regular expression by which a vendor's files declare a setting."""

    vendor: str
    location: MarkerLocation
    pattern: str
    # The setting's value. It may refer to the groups of `pattern`.
    value: str


MARKERS = (
    Marker("NetworkX", "file_name", r"\.adjlist", "lists"),
    Marker("Excel", "first_line", r'(?i)\A"?sep=(.)"?[,;\t]*\Z', r"\1"),
    Marker("KONECT", "leading_comments", r"\A% *bip\b", "bipartite"),
    Marker("KONECT", "leading_comments", r"\A% *sym\b", "undirected"),
    Marker("SNAP", "leading_comments", r"\A# *Undirected graph", "undirected"),
    Marker("Hive", "last_line", "\x01", "\x01"),
)

# The normalized names that pandas gives to an unnamed index, when writing and after reading back.
PANDAS_INDEX_NAMES = ("", "unnamed0")
# An integer id as pandas writes it in a column that has blanks: 12.0.
PANDAS_FLOAT_ID = r"\d{1,15}\.0+"
# The number of significant digits that a spreadsheet stores.
SPREADSHEET_PRECISION = 15

_GEPHI_TYPE_COLUMNS = ("type", "edgetype", "direction")
_GEPHI_EDGE_TYPES = {"directed", "undirected", "mutual", "mixed"}
_NEO4J_TYPED_NAME = r"(.*):(START_ID|END_ID|ID|TYPE|LABEL|[a-z]+(?:\[\])?)(?:\(.*\))?"
_TWITTER_DATE = r"[A-Z][a-z]{2} [A-Z][a-z]{2} \d\d [\d:]{8} [+-]\d{4} \d{4}"


def match_marker(location: MarkerLocation, text: str) -> str | None:
    """The value of the first marker for `location` that occurs in `text`, or None."""
    for marker in MARKERS:
        if marker.location == location and (match := re.search(marker.pattern, text)):
            return match.expand(marker.value)
    return None


def parse_snap_header(line: str, separator: str) -> list[str] | None:
    """The fields of `line` if it is a comment, or else None.

    SNAP names its columns in the last comment above the data: `# FromNodeId ToNodeId Sign`.
    """
    if not line.startswith(("#", "%")):
        return None
    names = line.lstrip("#% ").split(None if separator == " " else separator)
    return [name.strip() for name in names]


def is_pandas_default_header(cells: list[str]) -> bool:
    """Whether a row is `,0,1`, the header of a frame whose index and columns have no names."""
    return len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]


def is_nodexl_group_heading(cells: list[str]) -> bool:
    """Whether a row is as sparse as the column group headings that NodeXL puts above a header."""
    return not cells[0] and cells.count("") > 1


def has_r_row_names(lines: Sequence[str], rows: Sequence[list[str]], separator: str) -> bool:
    """Whether each row starts with a quoted number, which R's write.table omits from the header.

    `lines` has the first line of each of `rows`, before splitting.
    """
    row_name = re.compile(rf'"\d+"{re.escape(separator)}')
    are_unique = len({cells[0] for cells in rows}) == len(rows)
    return are_unique and all(map(row_name.match, lines)) and all(cells[-1] for cells in rows)


def is_django_followers_table(source_name: str, first_name: str, second_name: str) -> bool:
    """Whether two normalized column names could be those of Django's `user.followers`.

    Django stores that relation as from_user_id and to_user_id, where `from` is the followed user.
    """
    return (
        first_name.startswith("from")
        and first_name.endswith("id")
        and second_name == "to" + first_name.removeprefix("from")
        and re.search(r"_(followers|followed_by)\b", source_name.lower()) is not None
    )


def is_prisma_relation_table(source_name: str, *column_names: str | None) -> bool:
    """Prisma assigns A and B in the alphabetical order of field names, which the table omits."""
    return column_names == ("A", "B") and re.search(r"(^|[/ .])_[^/ ]+$", source_name) is not None


def is_gephi_type_column(name: str, values: set[str]) -> bool:
    """Whether a column is like Gephi's Type, given its normalized name and lower-case values."""
    is_identifiable = name in _GEPHI_TYPE_COLUMNS or "undirected" in values
    return bool(values) and values <= _GEPHI_EDGE_TYPES and is_identifiable


def strip_neo4j_type(name: str) -> str:
    """Reduce a name in a Neo4j import header to the name (`age:int`) or the role (`:END_ID`)."""
    if ":" in name and (match := re.fullmatch(_NEO4J_TYPED_NAME, name)):
        property_name, type_name = match.groups()
        return type_name if type_name.isupper() and type_name != "LABEL" else property_name
    return name


def match_twitter_date_format(text: str) -> str | None:
    """The strftime format of `text` if it is a date from a Twitter export, or else None."""
    return "%a %b %d %H:%M:%S %z %Y" if re.fullmatch(_TWITTER_DATE, text) else None


def is_mysql_zero_date(date_text: str) -> bool:
    """Whether a date is a placeholder such as MySQL's 0000-00-00, which does not parse."""
    return date_text.startswith("000")


def are_rounded_by_spreadsheet(ids: Collection[int]) -> bool:
    """Whether each id has 15 significant digits, then zeros or the digits of the nearest float."""
    rounded = {id: f"{id:.{SPREADSHEET_PRECISION - 1}e}" for id in ids}
    return all(id in (int(Decimal(text)), int(float(text))) for id, text in rounded.items())
