"""The result of comparing a submission with an answer key."""

import re
from typing import NamedTuple

import polars as pl

from circlenet.messages import CONTROL_CODES

_MAX_QUOTED_LENGTH = 80


class Difference(NamedTuple):
    """The counts of rows that are only in the key, only in the submission, and different."""

    missing: int
    extra: int
    wrong: int
    example: str = ""

    @property
    def total(self) -> int:
        return self.missing + self.extra + self.wrong


def format_example(missing: pl.DataFrame, extra: pl.DataFrame, wrong: pl.DataFrame) -> str:
    """Describe one row. A row of the key has `expected`; one of a submission `location`, `text`."""
    if len(wrong):
        row = wrong.row(0, named=True)
        return f"Wrong: {format_line(wrong)}; expected {quote_text(row['expected'])}."
    if len(extra):
        return f"Extra: {format_line(extra)}."
    return f"Missing: {quote_text(missing['expected'][0])}." if len(missing) else ""


def format_line(lines: pl.DataFrame) -> str:
    return f"{lines['location'][0]} is {quote_text(lines['text'][0])}"


def quote_text(text: str) -> str:
    """A short quotation of `text` on one line, with no control codes."""
    text = text.strip()
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - 1] + "…"
    return "`" + re.sub(CONTROL_CODES, "\ufffd", re.sub(r"\s", " ", text)) + "`"
