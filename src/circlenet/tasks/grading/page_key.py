"""The answer key of one of tasks A to H, in which each row is about one page or hobby."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from circlenet.tasks.grading.tokens import Tokenizer


class Columns(NamedTuple):
    """The columns of a task's rows, besides the id and the nickname."""

    # Every row must have these.
    required: Sequence[str] = ()
    # A number that is checked if the submission has one.
    optional: str | None = None
    # The report's other number, which the task does not ask for.
    ignored: str | None = None
    # Whether the job title is checked, if the submission has job titles.
    has_job_title: bool = False


class PageKey(NamedTuple):
    # The tokens of `id`, `nickname`, `job_title` and the values; and `expected`, the row as text.
    # Of the rows with one non-null `tie`, any `quota` are right. All other rows are required.
    rows: pl.DataFrame
    columns: Columns
    # For task F, a number that may be on every line without being the optional value.
    mean: float | None


def build_page_key(
    report: pl.DataFrame, columns: Columns, tokenizer: Tokenizer, mean: float | None
) -> PageKey:
    """`report` has `id` and the required columns, and may have the others, `tie` and `quota`.

    For task A it has no `id`, and its hobbies are in `nickname`.
    """
    identity = "id" if "id" in report else "nickname"
    values = [name for name in (*columns.required, columns.optional) if name and name in report]
    pages = tokenizer.pages.with_columns(
        page_id=tokenizer.page_values[identity], page_name=tokenizer.page_values["nickname"]
    )
    rows = report.select(
        pl.selectors.by_name(*values, columns.ignored or "", require_all=False).cast(pl.String),
        *(
            (pl.col(name) if name in report else pl.lit(None)).cast(pl.Int64).alias(name)
            for name in ("tie", "quota")
        ),
        page_id=pl.col(identity).cast(pl.String),
    ).join(pages, on="page_id", maintain_order="left")
    name = pl.when(pl.col.page_name != pl.col.page_id).then("page_name")
    expected = pl.concat_str("page_id", name, *values, separator=",", ignore_nulls=True)
    labels = pl.col("nickname", "job_title").fill_null("")
    return PageKey(rows.with_columns(labels, expected=expected), columns, mean)
