"""Errors for ambiguous input: the reason, a preview of the rows, and options that resolve it."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from circlenet.inputs.model.vocabulary import is_credential_name

PREVIEW_ROW_COUNT = 4
_PREVIEW_COLUMN_COUNT = 10
_MAX_CELL_WIDTH = 24
_ELLIPSIS = "..."
# Column names whose values are masked in a preview, in addition to those of credentials.
_SENSITIVE_NAME = re.compile(r"(?i)secret|token|hash|digest|salt|session|cookie|e-?mail|phone")


class Resolution(NamedTuple):
    """One way to resolve an ambiguity, shown as "If <condition>, give <options>"."""

    condition: str
    options: tuple[str, ...]

    def __str__(self) -> str:
        return f"If {self.condition}, give {shlex.join(self.options)}"


class Ambiguity(NamedTuple):
    """Why the input is ambiguous, and how the user can resolve it."""

    reason: str
    resolutions: tuple[Resolution, ...] = ()
    # Advice for when the exact option cannot be determined.
    hint: str = ""


class DetectionError(Exception):
    """An ambiguity that stops detection. A caller that has the file's name formats the message."""

    def __init__(self, ambiguity: Ambiguity, preview: Sequence[Sequence[str]] = ()) -> None:
        self.ambiguity = ambiguity
        self.preview = preview


class AmbiguityMessage(str):
    """An error message that keeps its structure, so that `init` need not parse the text."""

    source_name: str
    ambiguity: Ambiguity


def find_ambiguity_message(error: BaseException | None) -> AmbiguityMessage | None:
    """The result of `format_ambiguity` in `error`, or in an error that it replaced."""
    while error:
        if error.args and isinstance(error.args[0], AmbiguityMessage):
            return error.args[0]
        error = error.__context__
    return None


def format_ambiguity(name: str, ambiguity: Ambiguity, preview: Sequence[Sequence[str]]) -> str:
    """The error message. Its first line contains no rows, so it can be quoted separately."""
    lines = [f"{name}: {ambiguity.reason}."]
    if preview:
        lines.append("Its first rows, as they were split:")
        lines += _format_preview(preview[:PREVIEW_ROW_COUNT])
    lines += map(str, ambiguity.resolutions)
    if ambiguity.hint:
        lines.append(ambiguity.hint)
    message = AmbiguityMessage("\n".join(lines))
    message.source_name, message.ambiguity = name, ambiguity
    return message


def _format_preview(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows as aligned text. Columns with names such as password or email are masked."""
    masked_indexes: set[int] = set()
    formatted_rows = []
    for row in rows:
        cells = list(enumerate(row[:_PREVIEW_COLUMN_COUNT]))
        formatted_rows.append(
            [
                _ELLIPSIS if index in masked_indexes else _truncate_cell(cell)
                for index, cell in cells
            ]
        )
        # Any row may be the header, since a title can precede it and detection has failed.
        masked_indexes |= {index for index, cell in cells if _is_sensitive_name(cell)}
    widths = [
        max(len(row[index]) for row in formatted_rows if index < len(row))
        for index in range(max(map(len, formatted_rows)))
    ]
    return [
        "  " + " | ".join(map(str.ljust, row, widths, strict=False)).rstrip()
        for row in formatted_rows
    ]


def _is_sensitive_name(name: str) -> bool:
    return is_credential_name(name) or _SENSITIVE_NAME.search(name) is not None


def _truncate_cell(cell: str) -> str:
    cell = " ".join(cell.split())
    if len(cell) <= _MAX_CELL_WIDTH:
        return cell
    return cell[: _MAX_CELL_WIDTH - len(_ELLIPSIS)] + _ELLIPSIS
