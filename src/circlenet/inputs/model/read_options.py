"""Parsing the read options, each of which applies to every table or to one."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypedDict, get_args

from circlenet.errors import UsageError, require_choice, require_text
from circlenet.inputs.model.table_schemas import NETWORK_TABLES, TABLE_SCHEMAS
from circlenet.options import IdCase

type PerTable = str | bool | Sequence[str] | Mapping[str, str | bool] | None

SECONDS_PER_UNIT = {
    "us": 0.000001,
    "ms": 0.001,
    "s": 1,
    "minutes": 60,
    "hours": 3600,
    "days": 86400,
}
SEPARATORS = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "pipe": "|",
    "space": " ",
    "ctrl-a": "\x01",
}
_DIALECT_OPTIONS = ("separator", "quote", "encoding", "header", "layout", "comments", "escape")
_TIME_OPTIONS = ("time_unit", "time_format")
# The table that a time option applies to if its value has no `TABLE=` prefix.
_DEFAULT_TIME_TABLE = "activity"
_CONDITION = re.compile(r"\s*(.+?)\s*(!=|<>|<=|>=|==?|<|>)\s*(.*?)\s*", re.DOTALL)


class ReadKeywords(TypedDict, total=False):
    columns: str | Sequence[str] | Mapping[str, str | int] | None
    separator: PerTable
    quote: PerTable
    encoding: PerTable
    header: PerTable
    layout: PerTable
    comments: PerTable
    escape: PerTable
    time_unit: PerTable
    time_format: PerTable
    skip_bad_rows: bool
    where: str | Sequence[str] | None
    all_rows: bool
    id_case: IdCase | None


class Condition(NamedTuple):
    """One --where. If `table` is None, the query determines the table."""

    table: str | None
    column: str
    operator: str
    value: str

    def has_same_column(self, other: Condition) -> bool:
        is_same_table = self.table == other.table or None in (self.table, other.table)
        return is_same_table and self.column.casefold() == other.column.casefold()


@dataclass(frozen=True)
class ReadOptions:
    """The options for one table. A setting that is None is detected."""

    columns: dict[str, str] = field(default_factory=dict)
    separator: str | None = None
    quote: str | None = '"'
    encoding: str = "utf-8"
    header: bool | None = None
    layout: str | None = None
    comments: bool | None = None
    time_unit: str | None = None
    time_format: str | None = None
    escape: str | None = None
    skip_bad_rows: bool = False
    all_rows: bool = False
    id_case: IdCase | None = None
    where: tuple[Condition, ...] = ()
    # Read as the Hadoop jobs do: by column index, without quoting, and with rows of any length.
    hadoop: bool = False


@dataclass(frozen=True)
class TableOptions:
    by_table: dict[str, ReadOptions]
    # For each table, the options that name it explicitly, as spelled on the command line.
    targeted_options: dict[str, list[str]] = field(default_factory=dict)
    where: tuple[Condition, ...] = ()
    # The options that name no table.
    default_options: ReadOptions = field(default_factory=ReadOptions)


def parse_table_options(keywords: ReadKeywords) -> TableOptions:
    if unknown_names := keywords.keys() - ReadKeywords.__annotations__.keys():
        raise UsageError(f"There is no option {min(unknown_names)!r}.")
    arguments: dict[str, Any] = dict(keywords)
    flags = {name: "--" + name.replace("_", "-") for name in (*_DIALECT_OPTIONS, *_TIME_OPTIONS)}
    values = {name: _parse_per_table(flag, arguments.get(name)) for name, flag in flags.items()}
    for name in _TIME_OPTIONS:
        values[name] = {
            table or _DEFAULT_TIME_TABLE: value for table, value in values[name].items()
        }
    columns = _parse_columns_option(keywords.get("columns"))
    conditions = parse_conditions("--where", keywords.get("where"))
    if (id_case := keywords.get("id_case")) is not None:
        require_choice("--id-case", id_case, get_args(IdCase))
    base_options = ReadOptions(
        skip_bad_rows=bool(keywords.get("skip_bad_rows")),
        all_rows=bool(keywords.get("all_rows")),
        id_case=id_case,
    )

    options_by_table = {}
    targeted_options = {}
    for table in TABLE_SCHEMAS:
        settings = {name: value.get(table, value.get(None)) for name, value in values.items()}
        table_options = replace(base_options, columns=columns.get(table, {}))
        options_by_table[table] = _apply_settings(table_options, settings)
        targeted_flags = [flags[name] for name, value in values.items() if table in value]
        if table in columns:
            targeted_flags.append("--columns")
        targeted_flags += ["--where" for condition in conditions if condition.table == table]
        if targeted_flags:
            targeted_options[table] = targeted_flags
    default_settings = {name: value.get(None) for name, value in values.items()}
    default_options = _apply_settings(base_options, default_settings)
    return TableOptions(options_by_table, targeted_options, conditions, default_options)


def merge_read_keyword(name: str, base: Any, override: Any) -> Any:
    """`override`, and the parts of `base` that are for other roles, columns or tables."""
    if name == "columns":
        return _split_columns_option(base) | _split_columns_option(override)
    if name == "where":
        texts = parse_text_list("--where", override)
        overriding = parse_conditions("--where", texts)
        return [
            text
            for text in parse_text_list("--where", base)
            if not any(map(_parse_condition("--where", text).has_same_column, overriding))
        ] + texts
    if name in (*_DIALECT_OPTIONS, *_TIME_OPTIONS):
        base_values, values = (_parse_per_table(f"--{name}", value) for value in (base, override))
        if None in values and name in _DIALECT_OPTIONS:
            return values
        return base_values | values
    return override


def format_time_option_value(table: str, value: str) -> str:
    """The argument of --time-unit or --time-format that sets `value` for `table`."""
    return value if table == _DEFAULT_TIME_TABLE else f"{table}={value}"


def parse_conditions(option: str, argument: object) -> tuple[Condition, ...]:
    return tuple(_parse_condition(option, text) for text in parse_text_list(option, argument))


def _parse_condition(option: str, text: str) -> Condition:
    if not (match := _CONDITION.fullmatch(text)):
        raise UsageError(
            f"{option} cannot be {text!r}. Write [TABLE.]COLUMN, one of = != < <= > >=, and a"
            f" value, all in quotes: {option} 'rating>0'."
        )
    column, operator, value = match.groups()
    operator = {"==": "=", "<>": "!="}.get(operator, operator)
    # A quoted value, as in SQL.
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    if not value and operator not in ("=", "!="):
        raise UsageError(f"{option} cannot be {text!r}. Give a value after {operator}.")
    table, _, unqualified_column = column.partition(".")
    if unqualified_column and table in TABLE_SCHEMAS:
        return Condition(table, unqualified_column, operator, value)
    return Condition(None, column, operator, value)


def _apply_settings(options: ReadOptions, settings: Mapping[str, str | None]) -> ReadOptions:
    """Validate one table's dialect and time `settings`, and add them to `options`."""
    layout = settings["layout"]
    if layout is not None:
        require_choice("--layout", layout, ("edges", "lists"))
    time_unit = settings["time_unit"]
    if time_unit is not None:
        require_choice("--time-unit", time_unit, SECONDS_PER_UNIT)
    if time_unit and settings["time_format"]:
        raise UsageError("Give --time-unit for numbers or --time-format for dates, not both.")
    separator = settings["separator"]
    if separator is not None:
        separator = _parse_character("--separator", SEPARATORS.get(separator, separator))
    quote = settings["quote"]
    quote = None if quote in ("none", "") else _parse_character("--quote", quote or '"')
    if quote and quote in (separator, " ", "\t"):
        raise UsageError(f"--quote cannot be {quote!r}, which separates fields.")
    escape = settings["escape"] if quote and settings["escape"] != quote else None
    return replace(
        options,
        separator=separator,
        quote=quote,
        encoding=_parse_encoding(settings["encoding"] or "utf-8"),
        header=_parse_boolean("--header", settings["header"]),
        layout=layout,
        escape=_parse_character("--escape", escape) if escape else None,
        time_unit=time_unit,
        time_format=settings["time_format"],
        comments=_parse_boolean("--comments", settings["comments"]),
    )


def _parse_per_table(option: str, argument: PerTable) -> dict[str | None, str]:
    """An option's value for each table, with the key None for all tables.

    `argument` may be `yes`, `pages=yes`, a list of those, or a mapping.
    """
    values: dict[str | None, Any] = {}
    if isinstance(argument, Mapping):
        values = {table: value for table, value in argument.items() if value is not None}
    elif isinstance(argument, bool):
        values[None] = argument
    else:
        for text in parse_text_list(option, argument):
            table, equals_sign, value = text.partition("=")
            values |= {table: value} if table and equals_sign else {None: text}
    for name, value in values.items():
        if name is not None:
            require_choice("A table", name, TABLE_SCHEMAS)
        if isinstance(value, bool):
            values[name] = "yes" if value else "no"
        require_text(option, values[name])
    return values


def parse_text_list(option: str, argument: object) -> list[str]:
    """The values of an option that may be repeated."""
    texts: list[Any] = [] if argument is None else [argument]
    if isinstance(argument, list | tuple):
        texts = list(argument)
    for text in texts:
        require_text(option, text)
    return texts


def _list_assignments(argument: object) -> list[str]:
    """Each ROLE=COLUMN of --columns."""
    if isinstance(argument, Mapping):
        texts = [f"{role}={column}" for role, column in argument.items()]
        return parse_text_list("--columns", texts)
    texts = parse_text_list("--columns", argument)
    return [assignment for text in texts for assignment in text.split(",")]


def _split_columns_option(argument: object) -> dict[str, str]:
    return dict(assignment.partition("=")[::2] for assignment in _list_assignments(argument))


def _parse_columns_option(argument: object) -> dict[str, dict[str, str]]:
    """By table and role, the column that --columns assigns."""
    qualified_roles = {
        f"{table}.{role}": (table, role)
        for table, table_schema in TABLE_SCHEMAS.items()
        for role in table_schema.roles
    }
    unqualified_roles = {
        role: (table, role) for table, role in qualified_roles.values() if table in NETWORK_TABLES
    }
    unqualified_roles["time"] = (_DEFAULT_TIME_TABLE, "time")
    all_roles = qualified_roles | unqualified_roles
    columns: dict[str, dict[str, str]] = {}
    for assignment in _list_assignments(argument):
        role_name, _, column = (text.strip() for text in assignment.partition("="))
        if not column or role_name not in all_roles:
            raise UsageError(
                f"--columns cannot read {assignment!r}. Write TABLE.ROLE=COLUMN, with a column's"
                f" name or its position from 1, for any of: {', '.join(qualified_roles)}."
            )
        table, role = all_roles[role_name]
        columns.setdefault(table, {})[role] = column
    return columns


def _parse_character(option: str, text: str) -> str:
    text = {r"\t": "\t", r"\x01": "\x01", r"\001": "\x01", r"\\": "\\"}.get(text, text)
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in "\r\n":
        raise UsageError(
            f"{option} cannot be {text!r}. Give one ASCII character that is not a letter, a digit"
            " or a line break, such as ; or '."
        )
    return text


def _parse_boolean(option: str, text: str | None) -> bool | None:
    if text is None:
        return None
    require_choice(option, text.lower(), ("yes", "no"))
    return text.lower() == "yes"


def _parse_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise UsageError(f"--encoding cannot be {name!r}. Try cp1252 or utf-16.") from None
    return codecs.lookup(name).name
