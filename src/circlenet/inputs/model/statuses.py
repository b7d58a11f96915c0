"""Rows that are not live: pending, blocked, deleted or negative links, and closed accounts.

Detection selects the status columns, the parser counts their values in all rows, and
`check_statuses` evaluates the counts.
"""

import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from circlenet.inputs.model.ambiguity import Ambiguity, Resolution
from circlenet.inputs.model.table_schemas import TABLE_SCHEMAS
from circlenet.inputs.model.vocabulary import NULL_TOKENS, PERSON_KIND, split_words
from circlenet.messages import format_count

# By each status column's name and kind: the number of rows with each value.
type StatusCounts = Mapping[tuple[str, str], Counter[str]]

# Events that remove a link.
_REMOVAL_EVENT = r"un[-_ ]?(follow|friend|subscribe)(ed|s)?|delete|remove|destroy"
# States in which the two people must not be suggested to each other, and those of a former link.
_RESTRICTED = (
    r"pending|request(ed)?|invited?|waiting|sent|block(ed)?|reject(ed)?|declined?|denied|refused"
    r"|ignored|banned|unconfirmed|foe|enemy|distrust|negative"
)
_ENDED = rf"{_REMOVAL_EVENT}|cancell?ed|removed|deleted|revoked|expired|ended|inactive"
# A template for a status with an optional word before and after it, as in friend_request_sent.
_QUALIFIED_TEMPLATE = "([a-z]+[-_ ])?({})([-_ ][a-z]+)?"
INACTIVE_STATUS = _QUALIFIED_TEMPLATE.format(f"{_RESTRICTED}|{_ENDED}")
_CLOSED_ACCOUNT = (
    r"((soft|self|temp|temporarily|permanently)[-_ ]?)?(deleted|removed|suspended|banned|blocked"
    r"|deactivated|disabled|closed|terminated|inactive)(_[a-z_]+)?"
)
_LIVE = r"accept(ed)?|approved|confirmed|active|friends?|follow(s|ed|ing)?|mutual|connected|ok"
# The values of a type column that mean a link of each table.
_LINK_TYPES = {
    "follows": r"((is|user)[-_ ]?)?(follow(s|ed|ing)?|subscri(bes?|bed|ption)([-_ ]?to)?)"
    r"([-_ ]?(user|account|person))?",
    "friends": r"((is|has|close|best)[-_ ]?)?friend(s|ed|ship)?([-_ ]?(of|with))?|knows",
}
LINK_TYPE = "|".join(_LINK_TYPES.values())
# Includes blank, and the sentinel dates that mean "never".
FALSE_PATTERN = (
    r"|0(\.0)?|f|false|n|no|na|nan|nat|none|infinity"
    # A time zone can move 9999-12-31 by a day.
    r"|(0000-00-00|0001-01-01|9999-12-3[01]|\+?10000-01-01)[-+ t\d:.z]*"
)
TRUE_PATTERN = r"1(\.0)?|t|true|y|yes"
# The labels of groups of values, as messages show them.
_OTHER_VALUE = "something else"
_NEGATIVE = "negative"
_POSITIVE = "another number"
MAX_STATUS_VALUES = 20
_MAX_DISPLAYED_VALUES = 8
_MAX_CODE_RESOLUTIONS = 6
# With more live values than this, the suggested conditions exclude the inactive values instead.
_MAX_LISTED_LIVE_VALUES = 3


def count_statuses(values: pl.Series, kind: str) -> Counter[str]:
    """Count the rows by value. Values are grouped or dropped so that the result stays small."""
    if kind == "number":
        numbers = parse_numbers(values)
        masks = {
            "0": numbers == 0,
            "1": numbers == 1,
            _NEGATIVE: numbers < 0,
            _POSITIVE: (numbers > 0) & (numbers != 1),
        }
        return +Counter({value: int(mask.sum()) for value, mask in masks.items()})
    value_counts = values.alias("value").value_counts(name="rows")
    text = normalize_status(pl.col.value)
    if kind in ("ended", "confirmed", "active"):
        is_flag = match_status(text, f"{FALSE_PATTERN}|{TRUE_PATTERN}")
        text = pl.when(is_flag).then(text).otherwise(pl.lit(_OTHER_VALUE))
    groups = value_counts.group_by(text).agg(pl.col.rows.sum())
    if len(groups) > MAX_STATUS_VALUES:
        is_inactive = match_status(
            pl.col.value, _CLOSED_ACCOUNT if kind == "account" else INACTIVE_STATUS
        )
        is_link = match_status(pl.col.value, LINK_TYPE).alias("is_link")
        groups = groups.sort(is_link, is_inactive, "rows", "value", descending=True)
        groups = groups.head(MAX_STATUS_VALUES)
    return Counter(dict(groups.rows()))


def normalize_status(values: pl.Expr) -> pl.Expr:
    """The values as trimmed text in lower case, with "" for a blank."""
    text = values.cast(pl.String).str.strip_chars().replace(NULL_TOKENS, [""]).fill_null("")
    return text.str.to_lowercase()


def match_status(statuses: pl.Expr, pattern: str) -> pl.Expr:
    return statuses.str.contains(f"^(?:{pattern})$")


def find_restricted_rows(
    values: pl.Series, name: str, kind: str, is_rejected: pl.Series
) -> pl.Series | None:
    """Whether each value marks its link as pending, blocked, rejected or negative.

    `is_rejected` is whether a --where on this column rejects the row. A rejected status of
    unknown meaning, such as 2, is restricted, since it may be a block. Returns None if the column
    has no such information.
    """
    if kind == "number":
        return (parse_numbers(values) < 0).fill_null(False)

    def match_rows(pattern: str) -> pl.Series:
        texts = values if isinstance(values.dtype, pl.Enum) else values.cast(pl.String)
        distinct = texts.unique().to_frame("value")
        matches = distinct.filter(match_status(normalize_status(pl.col.value), pattern))["value"]
        return texts.is_in(matches.implode(), nulls_equal=True)

    words = split_words(name)
    if kind == "ended":
        is_relevant = any(re.fullmatch(f"{_RESTRICTED}|blocker", word) for word in words)
        return ~match_rows(FALSE_PATTERN) if is_relevant else None
    if kind == "confirmed":
        return None if "active" in words else match_rows(FALSE_PATTERN)
    is_restricted = match_rows(_QUALIFIED_TEMPLATE.format(f"{_RESTRICTED}|muted?|dismissed"))
    if kind == "status":
        is_restricted |= is_rejected & ~match_rows(f"{_LIVE}|{_QUALIFIED_TEMPLATE.format(_ENDED)}")
    return is_restricted


def parse_numbers(values: pl.Series) -> pl.Series:
    """The values as numbers, with null for any other. True and false are 1 and 0."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values if values.dtype.is_integer() else values.cast(pl.Float64).fill_nan(None)
    texts = values.cast(pl.String)
    for dtype in (pl.Int64, pl.Float64):
        if (numbers := texts.cast(dtype, strict=False)).null_count() == texts.null_count():
            return numbers.fill_nan(None) if dtype == pl.Float64 else numbers
    texts = texts.str.strip_chars().str.to_lowercase()
    texts = texts.replace({"true": "1", "t": "1", "false": "0", "f": "0"})
    # Read a decimal comma, except before exactly three digits, where it may separate thousands.
    texts = texts.str.replace(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", "$1.$2")
    return texts.cast(pl.Float64, strict=False).fill_nan(None)


def check_statuses(table: str, status_counts: StatusCounts, all_rows: bool) -> Ambiguity | None:
    """An ambiguity if the counts show rows that may not be live, or else None."""
    table_schema = TABLE_SCHEMAS[table]
    if table_schema.is_event_log:
        return None
    summaries = []
    conditions = []
    # For the first column of unknown codes: each code's label, and the condition that selects it.
    code_conditions: list[tuple[str, str]] = []
    for (name, kind), counts in status_counts.items():
        values = _sort_by_frequency(counts)
        summary = _summarize_counts(name, counts)
        if not table_schema.is_page_table and _has_removal_events(kind, values):
            return Ambiguity(
                f"it is a log of events, with unfollows among them, not a list of links: {summary}",
                hint="Export the current links, or give this file as --activity.",
            )
        comparisons = _build_type_comparisons(table, kind, values) or _build_live_comparisons(
            kind, values
        )
        if comparisons is None:
            continue
        summaries.append(summary)
        conditions += [f"{table}.{name}{comparison}" for comparison in comparisons]
        if not comparisons and not code_conditions:
            code_conditions = [
                (f"{name} is {value or 'blank'}", f"{table}.{name}={value}")
                for value in values[:_MAX_CODE_RESOLUTIONS]
            ]
    if not summaries or all_rows:
        return None
    arguments = tuple(argument for condition in conditions for argument in ("--where", condition))
    singular, plural = (
        ("an account", "accounts") if table_schema.is_page_table else ("a link", "links")
    )
    resolutions = [
        Resolution(f"{singular} is live where {label}", (*arguments, "--where", condition))
        for label, condition in code_conditions
    ] or [Resolution(f"only live {plural} count", arguments)]
    return Ambiguity(
        f"some of its rows may not be live {plural}: {'; '.join(summaries)}",
        (*resolutions, Resolution("every row counts", ("--all-rows",))),
    )


def _sort_by_frequency(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda value: (-counts[value], value))


def _summarize_counts(name: str, counts: Counter[str]) -> str:
    label = f"column {name}" if name.isdecimal() else name
    frequencies = ", ".join(
        f"{value[:40] or 'blank'} ({format_count(counts[value], 'row')})"
        for value in _sort_by_frequency(counts)[:_MAX_DISPLAYED_VALUES]
    )
    return f"{label} is {frequencies}"


def _has_removal_events(kind: str, values: list[str]) -> bool:
    return kind in ("status", "words") and bool(_filter_matching(_REMOVAL_EVENT, values))


def _filter_matching(pattern: str, values: list[str]) -> list[str]:
    return [value for value in values if re.fullmatch(pattern, value)]


def _build_type_comparisons(table: str, kind: str, values: list[str]) -> list[str]:
    """The conditions that keep only links, if a type column has them among other relations."""
    if kind != "words":
        return []
    link_pattern = _LINK_TYPES.get(table, LINK_TYPE)
    link_values = _filter_matching(link_pattern, values) or _filter_matching(LINK_TYPE, values)
    if not link_values:
        return []
    # States such as accepted and mutual also describe links.
    link_values += [
        value for value in _filter_matching(_LIVE, values) if not re.fullmatch(LINK_TYPE, value)
    ]
    other_values = set(values) - {*link_values, *_filter_matching(INACTIVE_STATUS, values)}
    return [f"={value}" for value in link_values] if other_values else []


def _build_live_comparisons(kind: str, values: list[str]) -> list[str] | None:
    """The operator and value of each --where condition that keeps only live rows.

    Returns None if all rows are live, and [] if only the user knows which are.
    """
    if kind == "number":
        is_binary_label = set(values) == {"0", "1"}
        return [">0"] if _NEGATIVE in values or is_binary_label else None
    if kind == "kind":
        person_kinds = [value for value in values if re.search(PERSON_KIND, value)]
        is_homogeneous = len(values) <= max(len(person_kinds), 1)
        return None if is_homogeneous else [f"={value}" for value in person_kinds]
    if kind == "account":
        return [f"!={value}" for value in _filter_matching(_CLOSED_ACCOUNT, values)] or None
    if kind in ("active", "ended", "confirmed"):
        return _build_flag_comparisons(kind, values)
    if inactive_values := _filter_matching(INACTIVE_STATUS, values):
        live_values = [value for value in values if value not in inactive_values]
        if 0 < len(live_values) <= _MAX_LISTED_LIVE_VALUES:
            return [f"={value}" for value in live_values]
        return [f"!={value}" for value in inactive_values]
    has_unknown_codes = len(_filter_matching(_LIVE, values)) < len(values)
    return [] if kind == "status" and has_unknown_codes and len(values) > 1 else None


def _build_flag_comparisons(kind: str, values: list[str]) -> list[str] | None:
    """Like `_build_live_comparisons`, for a column that is either set or unset in each row."""
    false_values = _filter_matching(FALSE_PATTERN, values)
    if kind == "active":
        # A column with other values, such as a count of active days, is not a flag.
        if _OTHER_VALUE in values:
            return None
        return [f"!={value}" for value in false_values if value] or None
    if kind == "ended":
        if len(false_values) == len(values):
            return None
        return [f"={value}" for value in false_values or [""]]
    # A column that is blank throughout is one that the application does not use.
    if not false_values or values == [""]:
        return None
    return [f"!={value}" for value in false_values]
