"""Comparing a submission for Friend, in which each row is a pair and a list of common friends."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import polars as pl

from circlenet.tasks.grading.difference import Difference, format_example
from circlenet.tasks.grading.tokens import Tokenizer, is_row_number, sample_lines

_PAIR = ["a", "b"]
_MEMBERS = pl.col("members")


def build_pair_key(report: pl.DataFrame, tokenizer: Tokenizer) -> pl.DataFrame:
    """From the rows of `common-friends`: the tokens of `a`, `b` and `common`, and `expected`."""
    ids, tokens = tokenizer.page_values["id"], tokenizer.pages["id"]
    a, b = (pl.col(name).cast(pl.String) for name in _PAIR)
    common = pl.col.common.cast(pl.List(pl.String))
    return report.select(
        *_sort_pair(a.replace(ids, tokens), b.replace(ids, tokens)),
        common=_join_members(common.list.eval(pl.element().replace(ids, tokens))),
        expected=pl.format("{} {}: {}", a, b, common.list.join(" ")),
    )


class _Layout(NamedTuple):
    has_row_numbers: bool
    is_pair_last: bool
    # Where the list's length is, relative to the list.
    count_position: Literal["before", "after"] | None


@dataclass(frozen=True)
class PairRows:
    """The rows of one submission, from `Tokenizer.split_lines`."""

    lines: pl.DataFrame
    pages: pl.DataFrame

    def compare(self, key: pl.DataFrame) -> Difference:
        """The difference under the layout in which the most sampled lines are right."""

        def count_right_rows(layout: _Layout) -> int:
            return len(self._sampled_rows[layout].join(key, on=[*_PAIR, "common"], how="semi"))

        rows = _extract_rows(self._lines_with_ids, max(self._sampled_rows, key=count_right_rows))
        rows = rows.unique([*_PAIR, "common", "is_well_formed"], keep="first", maintain_order=True)
        missing = key.join(rows, on=_PAIR, how="anti", maintain_order="left")
        extra = rows.join(key, on=_PAIR, how="anti", maintain_order="left")
        wrong = rows.join(key, on=_PAIR, suffix="_expected", maintain_order="left").filter(
            (pl.col.common != pl.col.common_expected) | ~pl.col.is_well_formed
        )
        example = format_example(missing, extra, wrong)
        return Difference(len(missing), len(extra), len(wrong), example)

    def equals(self, key: pl.DataFrame) -> bool:
        return len(key) <= len(self.lines) and not self.compare(key).total

    @cached_property
    def _sampled_rows(self) -> dict[_Layout, pl.DataFrame]:
        """The well-formed rows of a sample under each layout, the most usual layouts first."""
        lines = self._lines_with_ids
        has_row_numbers = sorted({False, is_row_number(lines)})
        choices = product(has_row_numbers, (False, True), (None, "before", "after"))
        return {
            layout: _extract_rows(sample_lines(lines), layout).filter("is_well_formed")
            for layout in map(_Layout._make, choices)
        }

    @cached_property
    def _lines_with_ids(self) -> pl.DataFrame:
        """The lines, with `is_well_formed`. If they have only nicknames, those become ids."""
        # With text ids, a word that is neither an id nor a label is a wrong member of the list.
        has_numeric_ids = self.pages["id"].str.contains("^[0-9]+$").all()
        is_well_formed = (pl.col.unknown_words.list.len() == 0) | has_numeric_ids
        lines = self.lines.with_columns(is_well_formed=is_well_formed)
        if not lines["has_nickname"].all() or (lines["slots"].list.len() > 1).any():
            return lines
        names = self.pages.drop_nulls("nickname").filter(pl.col.nickname.is_unique())
        ids = pl.element().replace_strict(names["nickname"], names["id"], default=None)
        return lines.with_columns(
            slots=pl.col.tokens.list.eval(ids).list.drop_nulls(),
            is_well_formed=pl.col.unknown_words.list.len() == 0,
        )


def _extract_rows(lines: pl.DataFrame, layout: _Layout) -> pl.DataFrame:
    """Add `a`, `b` and `common`, and clear `is_well_formed` where the count is wrong."""
    slots = pl.col.slots.list.slice(int(layout.has_row_numbers))
    if layout.is_pair_last:
        pair = slots.list.tail(2)
        members = slots.list.reverse().list.slice(2).list.reverse()
    else:
        pair, members = slots.list.head(2), slots.list.slice(2)
    rows = lines.with_columns(
        *_sort_pair(pair.list.get(0, null_on_oob=True), pair.list.get(1, null_on_oob=True)),
        members=members.list.reverse() if layout.count_position == "after" else members,
    )
    if layout.count_position:
        length = (_MEMBERS.list.len().cast(pl.Int64) - 1).cast(pl.String)
        has_length = _MEMBERS.list.first().eq_missing(length)
        rows = rows.with_columns(_MEMBERS.list.slice(1), pl.col.is_well_formed & has_length)
    elif (rows["members"].list.len() <= 1).all():  # a line for each common friend
        rows = rows.group_by(_PAIR, maintain_order=True).agg(
            pl.col("location", "text").first(),
            _MEMBERS.list.first().drop_nulls(),
            pl.col.is_well_formed.all(),
        )
    return rows.with_columns(common=_join_members(_MEMBERS))


def _sort_pair(a: pl.Expr, b: pl.Expr) -> list[pl.Expr]:
    is_sorted = (a < b).fill_null(True)
    return [
        pl.when(is_sorted).then(a).otherwise(b).alias("a"),
        pl.when(is_sorted).then(b).otherwise(a).alias("b"),
    ]


def _join_members(members: pl.Expr) -> pl.Expr:
    return members.list.unique().list.sort().list.join(" ")
