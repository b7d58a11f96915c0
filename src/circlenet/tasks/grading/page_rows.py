"""Comparing a submission for one of tasks A to H with an answer key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from circlenet.tasks.grading.difference import Difference, format_example, format_line
from circlenet.tasks.grading.page_key import PageKey
from circlenet.tasks.grading.page_layouts import IdentifiedLines, ValueSlots, list_identifications
from circlenet.tasks.grading.tokens import PLACEHOLDER_WORDS, get_slot, sample_lines


@dataclass(frozen=True)
class PageRows:
    # The rows of one submission, from `Tokenizer.split_lines`.
    lines: pl.DataFrame
    pages: pl.DataFrame

    def compare(self, key: PageKey) -> Difference:
        """The difference under the layout that fits best."""
        differences = []
        for difference in self._compare_layouts(key, self._identifications):
            if not difference.total:
                return difference
            differences.append(difference)
        difference = min(differences, key=lambda difference: difference.total)
        has_nicknames = self.pages["nickname"].count() > 0
        if has_nicknames and self._has_unknown_names and not self.lines["has_nickname"].any():
            example = f"None of its names is in the data: {format_line(self.lines)}."
            return difference._replace(example=example)
        return difference

    def equals(self, key: PageKey) -> bool:
        """Whether `compare` finds no difference. Most keys are ruled out by their pages alone."""

        def has_same_pages(lines: IdentifiedLines) -> bool:
            identities = key.rows[lines.identity_column]
            required = identities.filter(key.rows["tie"].is_null())
            has_required = required.is_in(lines.identities.implode()).all()
            return has_required and lines.identities.is_in(identities.implode()).all()

        candidates = list(filter(has_same_pages, self._identifications))
        return any(not difference.total for difference in self._compare_layouts(key, candidates))

    def list_likely_hobbies(self) -> list[str]:
        """The tokens of the hobbies that the most lines have a page of."""
        sample = sample_lines(self.lines)
        if sample["has_nickname"].any():
            mentions = sample.select("line", "nickname")
        else:
            mentions = sample.select("line", id="slots").explode("id")
        column = mentions.columns[1]
        hobbies = self.pages.select(column, "hobby").drop_nulls().unique()
        counts = mentions.join(hobbies, on=column).group_by("hobby").agg(pl.col.line.n_unique())
        return counts.filter(pl.col.line == pl.col.line.max())["hobby"].sort().to_list()

    @cached_property
    def _identifications(self) -> list[IdentifiedLines]:
        return list_identifications(self.lines, self.pages)

    @cached_property
    def _claims_nicknames(self) -> bool:
        """Whether the lines have nicknames, or text that can only be meant as nicknames."""
        return self.lines["has_nickname"].any() or self._has_placeholders or self._has_unknown_names

    @cached_property
    def _claims_job_titles(self) -> bool:
        """Whether the lines have job titles, or nicknames and other text in place of job titles."""
        has_other_text = self._has_unknown_names or self.lines["has_attribute"].all()
        return (
            self.lines["has_job_title"].any()
            or self._has_placeholders
            or (self.lines["has_nickname"].any() and has_other_text)
        )

    @cached_property
    def _has_unknown_names(self) -> bool:
        """Whether most lines have an unknown word of their own. A label would recur."""
        sample = sample_lines(self.lines)
        words = sample.select("line", word="unknown_words").explode("word")
        return 2 * words.filter(pl.col.word.is_unique())["line"].n_unique() > len(sample)

    @cached_property
    def _has_placeholders(self) -> bool:
        """Whether every line has a word such as null, as after a join that matched nothing."""
        is_placeholder = pl.element().str.to_lowercase().is_in(PLACEHOLDER_WORDS)
        return sample_lines(self.lines)["tokens"].list.eval(is_placeholder).list.any().all()

    def _compare_layouts(
        self, key: PageKey, identifications: Sequence[IdentifiedLines]
    ) -> Iterator[Difference]:
        checks_job_title = key.columns.has_job_title and self._claims_job_titles
        labels = ["nickname"] if self._claims_nicknames else []
        if checks_job_title:
            labels.append("job_title")
        for lines in identifications:
            if (value_slots := lines.assign_slots(key)) is None:
                continue
            rows = _extract_values(lines, value_slots)
            columns = ["identity", *value_slots]
            if lines.id_slot is not None:
                rows = self._check_labels(rows, labels)
            else:
                rows = rows.with_columns(pl.col.job_title.fill_null(""), has_own_labels=True)
                if checks_job_title:
                    columns.append("job_title")
            key_rows = key.rows.with_columns(identity=lines.identity_column)
            yield _compare_rows(rows, key_rows, columns)

    def _check_labels(self, rows: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
        """Add `has_own_labels`: whether the line has these columns of the page with its id."""
        pages = self.pages.select("nickname", "job_title", identity="id").unique("identity")
        rows = rows.drop("nickname", "job_title").join(
            pages, on="identity", how="left", maintain_order="left"
        )
        has_labels = [
            pl.col(label).is_null() | pl.col.tokens.list.contains(pl.col(label)) for label in labels
        ]
        return rows.with_columns(has_own_labels=pl.all_horizontal(True, *has_labels))


def _extract_values(lines: IdentifiedLines, value_slots: ValueSlots) -> pl.DataFrame:
    """The lines, with a column for each of `value_slots`."""
    used_slots = [] if lines.id_slot is None else [lines.id_slot]
    values = {}
    for column, slot in value_slots.items():
        # On a short line, a slot that counts from the end may be one that is already used.
        is_free = [_get_position(slot) != _get_position(other) for other in used_slots]
        values[column] = pl.when(pl.all_horizontal(True, *is_free)).then(get_slot(slot))
        used_slots.append(slot)
    return lines.lines.with_columns(**values)


def _get_position(slot: int) -> pl.Expr:
    return pl.lit(slot) if slot >= 0 else pl.col.slots.list.len().cast(pl.Int64) + slot


def _compare_rows(rows: pl.DataFrame, key_rows: pl.DataFrame, columns: list[str]) -> Difference:
    """Compare on `columns`. Pages that share a nickname may be equal in all of them."""
    is_tied = pl.col.tie.is_not_null()
    groups = key_rows.group_by(columns, maintain_order=True).agg(
        pl.col("tie", "quota").drop_nulls().first(),
        pl.col.expected.first(),
        required_count=(~is_tied).sum().cast(pl.Int64),
        tied_count=is_tied.sum().cast(pl.Int64),
    )
    right = rows.filter("has_own_labels").join(groups, on=columns, maintain_order="left")
    others = rows.join(right, on="line", how="anti", maintain_order="left").unique(
        [*columns, pl.when(pl.col.identity.is_null()).then("line").alias("unidentified_line")],
        keep="first",
        maintain_order=True,
    )
    identities = groups.select("identity", "tie", "expected").unique("identity", keep="first")
    wrong = others.join(identities, on="identity", maintain_order="left")
    extra = others.join(identities, on="identity", how="anti", maintain_order="left")

    # A row of the key whose page has a wrong row is not also missing.
    absent = groups.join(right, on=columns, how="anti", maintain_order="left")
    wrong_counts = wrong.group_by("identity").agg(wrong_count=pl.len())
    absent = absent.join(wrong_counts, on="identity", how="left", maintain_order="left").filter(
        pl.int_range(pl.len()).over("identity") >= pl.col.wrong_count.fill_null(0)
    )
    missing = absent.filter(pl.col.required_count > 0)

    for tie, quota in groups.select("tie", "quota").drop_nulls().unique().sort("tie").iter_rows():
        chosen = right.filter(tie=tie)
        # A repeated line counts as several pages only if that many equal pages are tied.
        line_count = pl.col.repeat_count.sum().over(columns)
        page_count = (line_count - pl.col.required_count).clip(0, pl.col.tied_count)
        chosen = chosen.with_columns(page_count=page_count).unique(
            columns, keep="first", maintain_order=True
        )
        shortfall = quota - int(chosen["page_count"].sum()) - len(wrong.filter(tie=tie))
        unchosen = pl.concat([frame.select("expected", "tie") for frame in (absent, groups)])
        unchosen = unchosen.filter(tie=tie).head(max(shortfall, 0))
        missing = pl.concat([missing.select("expected"), unchosen.select("expected")])
        surplus = chosen.filter(required_count=0).slice(quota)
        extra = pl.concat([frame.select("location", "text") for frame in (extra, surplus)])
    return Difference(len(missing), len(extra), len(wrong), format_example(missing, extra, wrong))
