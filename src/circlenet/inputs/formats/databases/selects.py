"""A select that the user gives as a table. It is tokenized here, and parsed by the database."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from circlenet.errors import DataError, UsageError

_COMMENT = r"--[^\r\n]*+|/\*.*?\*/"
_SELECT_START = rf"(?is)(?>\s|\(|{_COMMENT})*+(select|with)[\s*(\"']"
_STANDARD_TOKENS = r"""(?:'[^']*')+|(?:"[^"]*")+|[\w$]+|\S"""
# By the kind of database, its additional forms of quoted text.
_QUOTED_TOKENS = {
    "PostgreSQL": r"[eE]'(?:[^'\\]|\\.|'')*+'|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)",
    "SQLite": r"(?:`[^`]*`)+|\[[^\]]*\]",
}


class Select(NamedTuple):
    # The statement in parentheses, with an alias.
    subquery: str
    # The table in its first top-level FROM, without the schema, or None if that is not a name.
    first_table: str | None

    def format_name(self, database_name: str) -> str:
        """Its name in messages. As for a table, the text after ", table " is a default action."""
        suffix = f", table {self.first_table}" if self.first_table else ""
        return f"a select in {database_name}{suffix}"


def is_select(argument: object) -> bool:
    return isinstance(argument, str) and re.match(_SELECT_START, argument) is not None


def parse_select(text: str, database_kind: str) -> Select:
    """Raise unless `text` is one statement, which then cannot end the subquery that encloses it."""
    pattern = f"(?s)(?P<comment>{_COMMENT})|{_QUOTED_TOKENS[database_kind]}|{_STANDARD_TOKENS}"
    tokens = [token for token in re.finditer(pattern, text) if not token["comment"]]
    while tokens[-1][0] == ";":
        tokens.pop()
    top_level_tokens = []
    depth = 0
    for token in (match[0] for match in tokens):
        if token == ";":
            raise UsageError(f"A table must be one select, not several statements: {text}")
        if depth == 0:
            top_level_tokens.append(token)
        depth += (token == "(") - (token == ")")
        if depth < 0:
            break
    if depth:
        raise UsageError(f"This select has unbalanced parentheses: {text}")
    return Select(f"({text[: tokens[-1].end()]}\n) as source", _find_first_table(top_level_tokens))


def require_distinct_columns(names: Iterable[str], source_name: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{source_name} has several columns named {name}. Rename them with AS.")


def _find_first_table(tokens: list[str]) -> str | None:
    for index, token in enumerate(tokens[:-1]):
        if token.lower() == "from" and tokens[index - 1].lower() != "distinct":
            has_schema = tokens[index + 2 : index + 3] == ["."] and index + 3 < len(tokens)
            name = tokens[index + (3 if has_schema else 1)]
            if len(name) > 2 and name[0] in '"`[':
                return name[1:-1].replace('""', '"')
            return name if name.isidentifier() else None
    return None
