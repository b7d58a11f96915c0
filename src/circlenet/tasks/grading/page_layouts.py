"""Inferring the layout of a submission for one of tasks A to H, from a sample of its lines.

A layout says what identifies a line's page, and which slots have the values. One layout applies
to all lines, so a wrong row cannot pass by being read differently from the others.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property

import polars as pl

from circlenet.tasks.grading.page_key import PageKey
from circlenet.tasks.grading.tokens import get_slot, is_row_number, sample_lines

_MAX_SLOTS = 8

# By column, the index of its slot. -1 is the last slot.
type ValueSlots = dict[str, int]


@dataclass(frozen=True)
class IdentifiedLines:
    """A submission's lines, under one choice of what identifies their pages."""

    # With the column `identity`, the token that names the line's page.
    lines: pl.DataFrame
    # The slot of the id, or None if `identity` is the nickname.
    id_slot: int | None
    # The tokens of the pages. For task A they are hobbies, whose `id` is null.
    pages: pl.DataFrame

    @property
    def identity_column(self) -> str:
        """The column of the key and of `pages` that `identity` stands for."""
        return "nickname" if self.id_slot is None else "id"

    @cached_property
    def identities(self) -> pl.Series:
        return self.lines["identity"].unique()

    def assign_slots(self, key: PageKey) -> ValueSlots | None:
        """Give each value of `key` the free slot that agrees with it most often.

        Returns None if the nickname identifies a page, and yet some slot can only be an id.
        """
        get_values = cache(lambda column: self._collect_values(key.rows, column))
        free_slots = [slot for slot in list_slots(self._sample) if slot != self.id_slot]

        def rank_slots(column: str) -> list[tuple[float, int]]:
            agreements = [self._measure_agreement(slot, get_values(column)) for slot in free_slots]
            return sorted(zip(agreements, free_slots, strict=True), key=lambda pair: -pair[0])

        def is_auxiliary(slot: int) -> bool:
            is_ignored = self._measure_agreement(slot, get_values(key.columns.ignored)) > 0.5
            return is_ignored or self._is_auxiliary(slot, key.mean)

        value_slots = {}
        for column in key.columns.required:
            value_slots[column] = rank_slots(column)[0][1] if free_slots else _MAX_SLOTS
            free_slots = [slot for slot in free_slots if slot != value_slots[column]]
        if optional := key.columns.optional:
            # A number that nothing else explains is meant as this value, even if it is wrong.
            for agreement, slot in rank_slots(optional):
                if agreement == 1 or (slot >= 0 and not is_auxiliary(slot)):
                    value_slots[optional] = slot
                    free_slots.remove(slot)
                    break
        if self.id_slot is None and self._page_values["id"]:
            for slot in free_slots:
                is_id = self._measure_agreement(slot, self._page_values["id"]) > 0.5
                if slot >= 0 and (is_id or not (is_auxiliary(slot) or self._is_label(slot))):
                    return None
        return value_slots

    @cached_property
    def _sample(self) -> pl.DataFrame:
        return sample_lines(self.lines)

    @cached_property
    def _sampled_tokens(self) -> dict[int, list[tuple[str, str | None]]]:
        """By slot, each sampled line's identity, and its token if the line has that slot."""
        return {
            slot: self._sample.select("identity", get_slot(slot)).rows()
            for slot in list_slots(self._sample)
        }

    @cached_property
    def _page_values(self) -> dict[str, dict[str, set[str]]]:
        return {column: self._collect_values(self.pages, column) for column in ("id", "region")}

    @cached_property
    def _has_row_numbers(self) -> bool:
        return is_row_number(self.lines)

    def _collect_values(self, rows: pl.DataFrame, column: str | None) -> dict[str, set[str]]:
        """By sampled identity, its values of `column` in `rows`. Pages may share a nickname."""
        values: dict[str, set[str]] = defaultdict(set)
        if column and column in rows:
            is_sampled = pl.col.identity.is_in(self._sample["identity"].implode())
            pairs = rows.lazy().select(identity=self.identity_column, value=column)
            for identity, value in pairs.filter(is_sampled).drop_nulls().unique().collect().rows():
                values[identity].add(value)
        return values

    def _measure_agreement(self, slot: int, values: dict[str, set[str]]) -> float:
        """Of the sampled lines whose identity has `values`, the fraction with one in `slot`."""
        tokens = self._sampled_tokens[slot]
        matches = [token in values[identity] for identity, token in tokens if identity in values]
        return sum(matches) / max(len(matches), 1)

    def _is_auxiliary(self, slot: int, mean: float | None) -> bool:
        """Whether `slot` is neither an id nor a count: a rank, a ratio, the mean or a region."""
        tokens = [token for _, token in self._sampled_tokens[slot] if token]
        means = {str(int(mean)), str(round(mean))} if mean is not None else set()
        fraction_count = sum(bool(re.fullmatch(r"\d+\.\d+", token)) for token in tokens)
        return (
            2 * len(tokens) <= len(self._sample)
            or (slot == 0 and self._has_row_numbers)
            or 2 * fraction_count > len(tokens)
            or (len(set(tokens)) == 1 and tokens[0] in means)
            or self._measure_agreement(slot, self._page_values["region"]) > 0.5
        )

    def _is_label(self, slot: int) -> bool:
        """Whether `slot` is a constant that starts no line, as in "Ann: inactive for 90 days"."""
        token = get_slot(slot)
        is_constant = (token.n_unique() == 1) & (pl.len() > 1)
        return self._sample.select(is_constant & (pl.col.tokens.list.first() != token).all()).item()


def list_identifications(lines: pl.DataFrame, pages: pl.DataFrame) -> list[IdentifiedLines]:
    """Each plausible choice of what identifies a page, ids first. There is at least one."""
    sample, ids = sample_lines(lines), pages["id"].drop_nulls()
    # Several slots may have many distinct ids, since a count can equal an id.
    id_counts = {
        slot: sample.select(get_slot(slot).unique().is_in(ids.implode()).sum()).item()
        for slot in list_slots(sample)
    }
    id_slots = [slot for slot, count in id_counts.items() if 2 * count > max(id_counts.values())]
    choices = [
        IdentifiedLines(lines.with_columns(identity=get_slot(slot)), slot, pages)
        for slot in (id_slots or [0])
        if len(ids)
    ]
    if lines["has_nickname"].any() or not choices:
        blank = pl.when(pl.col.unknown_words.list.len() == 0).then(pl.lit(""))
        identity = pl.coalesce("nickname", blank)
        named_lines = lines.with_columns(identity=identity, slots="slots_besides_name")
        choices.append(IdentifiedLines(named_lines, None, pages))
    return choices


def list_slots(lines: pl.DataFrame) -> list[int]:
    """The candidate slots. They also count from the end if `lines` differ in length."""
    lengths = lines["slots"].list.len().unique().to_list()
    slots = list(range(min(max(lengths, default=0), _MAX_SLOTS)))
    return [*slots, -1, -2] if len(lengths) > 1 else slots
