"""For each task: its right answer, which is a report, and the answer after each usual mistake."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from circlenet.engines.base import ROW_COUNT, Aggregation, Frame
from circlenet.inputs.model.times import TimeValue
from circlenet.messages import QueryMessageLog
from circlenet.options import DEFAULT_PAGE_COUNT, LinkRule
from circlenet.reports.activity import compute_favorites, compute_inactive, compute_top_pages
from circlenet.reports.follows import (
    FOLLOWED,
    FOLLOWER,
    compute_above_average,
    compute_followers,
    compute_one_way,
    compute_regional_reciprocity,
)
from circlenet.reports.pages import compute_hobbies, compute_with_hobby
from circlenet.tables.context import QueryContext
from circlenet.tables.loader import load_table
from circlenet.tasks.grading.page_key import Columns
lazy from circlenet.friends.common_friends import AllPairsQuery, FriendPairsQuery
lazy from circlenet.friends.execution import execute_query
lazy from circlenet.friends.source_factory import open_graph_source

ROWS_COUNTED = "rows counted in place of distinct ids"
# The answer for all pairs is only a mistake's key, so it is skipped on a large graph.
_MAX_ALL_PAIRS_STEPS = 5_000_000
_FOLLOWERS = pl.col("followers")
_VISITS = pl.col("visits")

type RowsFunction = Callable[[], pl.DataFrame]
# The name of each mistake, and a function that computes the rows that it leads to.
type Mistakes = list[tuple[str, RowsFunction]]


class GradeOptions(NamedTuple):
    hobby: str | None
    # None accepts either way to count.
    count_rows: bool | None
    days: float
    as_of: TimeValue | None
    links: LinkRule | None
    all_pairs: bool


class Answer(NamedTuple):
    rows: pl.DataFrame
    mistakes: Mistakes
    columns: Columns = Columns()
    # For task F, the mean number of followers.
    mean: float | None = None


@dataclass(frozen=True)
class Reports:
    """Runs reports on one query's tables, and collects their rows in this process."""

    context: QueryContext
    options: GradeOptions

    def collect(self, report: Callable[..., Frame], **arguments: Any) -> pl.DataFrame:
        return self.context.engine.collect(report(self.context, **arguments))

    def mute_messages(self) -> Reports:
        """A copy that logs nothing, since a mistake's notices would contradict the key's."""
        messages = QueryMessageLog(self.context.messages, buffered=True)
        return replace(self, context=replace(self.context, messages=messages))


def answer_task_a(reports: Reports) -> Answer:
    rows = reports.collect(compute_hobbies).rename({"hobby": "nickname"})
    return Answer(rows, [], Columns(required=["pages"]))


def answer_task_b(reports: Reports) -> Answer:
    visits = reports.collect(compute_top_pages, n=None)
    collect = reports.mute_messages().collect

    def rank_by(report: Callable[..., Frame], column: str, **arguments: Any) -> pl.DataFrame:
        return _select_top(collect(report, **arguments).rename({column: "visits"}))

    top = _select_top(visits)
    is_among_top_counts = _VISITS.rank("dense", descending=True) <= DEFAULT_PAGE_COUNT
    mistakes: Mistakes = [
        ("every page tied at tenth place listed", lambda: top.drop("tie", "quota")),
        (
            "one page kept for each count, as in a map keyed by count",
            lambda: visits.filter(is_among_top_counts).with_columns(tie=_VISITS, quota=1),
        ),
        ("counts sorted as text", lambda: _select_top(visits, _VISITS.cast(pl.String))),
        ("the least visited pages listed", lambda: _select_top(visits, -_VISITS)),
        (
            "distinct visitors counted in place of visits",
            partial(rank_by, compute_top_pages, "visitors", n=None, by="visitors"),
        ),
        (
            "actors counted in place of visited pages",
            partial(rank_by, compute_favorites, "actions"),
        ),
    ]
    return Answer(top, mistakes, Columns(optional="visits", has_job_title=True))


def answer_task_c(reports: Reports) -> Answer:
    rows = reports.collect(compute_with_hobby, hobby=reports.options.hobby)
    return Answer(rows, [], Columns(has_job_title=True))


def answer_task_d(reports: Reports) -> Answer:
    rows = reports.collect(compute_followers, count_rows=bool(reports.options.count_rows))
    mistakes = _add_dropped_zeros(
        rows,
        list(_list_follower_mistakes(reports)),
        "followers",
        "pages with no followers left out",
    )
    return Answer(rows, mistakes, Columns(required=["followers"]))


def answer_task_e(reports: Reports) -> Answer:
    rows = reports.collect(compute_favorites)
    mistakes: Mistakes = [(ROWS_COUNTED, lambda: rows.with_columns(distinct_pages="actions"))]
    mistakes = _add_dropped_zeros(rows, mistakes, "actions", "people who never acted left out")
    return Answer(rows, mistakes, Columns(required=["actions", "distinct_pages"]))


def answer_task_f(reports: Reports) -> Answer:
    count_rows = bool(reports.options.count_rows)
    rows = reports.collect(compute_above_average, count_rows=count_rows)
    counts = reports.mute_messages().collect(compute_followers, count_rows=count_rows)
    mean = _FOLLOWERS.mean()
    mistakes: Mistakes = [
        ("pages at exactly the mean included", lambda: counts.filter(mean <= _FOLLOWERS)),
        (
            "pages with no followers left out of the mean",
            lambda: counts.filter(_FOLLOWERS > 0).filter(mean < _FOLLOWERS),
        ),
    ]

    def select_above_mean(compute_counts: RowsFunction) -> pl.DataFrame:
        return compute_counts().filter(mean < _FOLLOWERS)

    for name, compute_counts in _list_follower_mistakes(reports):
        mistakes.append((name, partial(select_above_mean, compute_counts)))
    return Answer(rows, mistakes, Columns(optional="followers"), counts.select(mean).item())


def answer_task_g(reports: Reports) -> Answer:
    days, as_of = reports.options.days, reports.options.as_of
    rows = reports.collect(compute_inactive, days=days, as_of=as_of)
    muted = reports.mute_messages()
    collect_inactive = partial(muted.collect, compute_inactive, as_of=as_of)
    mistakes: Mistakes = [
        (
            f"people last active exactly {days:g} days ago included",
            partial(collect_inactive, days=days * (1 - 1e-12)),
        ),
        ("days taken as hours", partial(collect_inactive, days=days / 24)),
    ]
    mistakes = _add_dropped_zeros(rows, mistakes, "last_active", "people who never acted left out")
    mistakes += [
        ("only people who never acted listed", lambda: rows.filter(pl.col.last_active.is_null())),
        (
            "active people listed in place of inactive ones",
            lambda: muted.collect(compute_favorites).join(rows, on="id", how="anti"),
        ),
    ]
    return Answer(rows, mistakes, Columns(ignored="last_active"))


def answer_task_h(reports: Reports) -> Answer:
    rows = reports.collect(compute_one_way)
    collect = reports.mute_messages().collect
    collect_edges = cache(partial(collect, compute_one_way, edges=True))
    collect_irregular = cache(partial(collect, _select_irregular_follows))

    def add_self_followers() -> pl.DataFrame:
        self_follows = collect_irregular().filter(pl.col.follower == pl.col.followed)
        return pl.concat([rows.select("id"), self_follows.select(id="follower")]).unique()

    def drop_repeated_follows() -> pl.DataFrame:
        edges = collect_edges().join(collect_irregular(), on=["follower", "followed"], how="anti")
        return edges.select(id="follower").unique()

    mistakes: Mistakes = [
        ("self-follows taken as not returned", add_self_followers),
        ("a repeated follow taken as a returned one", drop_repeated_follows),
        (
            "the followed listed in place of their followers",
            lambda: collect_edges().select(id="followed").unique(),
        ),
        ("returned follows not left out", partial(collect, _select_regional_followers)),
        ("regions ignored", partial(collect, compute_one_way, anywhere=True)),
    ]
    return Answer(rows, mistakes, Columns(ignored="unreturned"))


def answer_friend(reports: Reports) -> Answer:
    def collect_pairs(reports: Reports, query: FriendPairsQuery | AllPairsQuery) -> pl.DataFrame:
        source = open_graph_source(reports.context, reports.options.links)
        return pl.concat(execute_query(source, query).iterate_blocks())

    all_pairs = reports.options.all_pairs
    rows = collect_pairs(reports, AllPairsQuery() if all_pairs else FriendPairsQuery())
    mistakes: Mistakes = [
        ("pairs with no common friend left out", lambda: rows.filter(pl.col.count > 0)),
        (
            "counts given in place of lists",
            lambda: rows.with_columns(common=pl.concat_list("count")),
        ),
    ]
    if not all_pairs:
        query = AllPairsQuery(max_steps=_MAX_ALL_PAIRS_STEPS)
        compute_all_pairs = partial(collect_pairs, reports.mute_messages(), query)
        mistakes.append(("all pairs listed, and not only pairs of friends", compute_all_pairs))
    return Answer(rows, mistakes)


def _select_top(counts: pl.DataFrame, score: pl.Expr = _VISITS) -> pl.DataFrame:
    """The ten highest by `score`, and all that tie with the tenth, of which `quota` are needed."""
    rank = score.rank("min", descending=True).cast(pl.Int64)
    top = counts.filter(_VISITS > 0).with_columns(rank=rank)
    top = top.filter(pl.col.rank <= DEFAULT_PAGE_COUNT)
    is_tied = (pl.col.rank == pl.col.rank.max()) & (pl.len() > DEFAULT_PAGE_COUNT)
    return top.with_columns(
        tie=pl.when(is_tied).then("rank"),
        quota=pl.when(is_tied).then(DEFAULT_PAGE_COUNT + 1 - pl.col.rank),
    )


def _add_dropped_zeros(rows: pl.DataFrame, mistakes: Mistakes, column: str, name: str) -> Mistakes:
    """`mistakes`, and the mistake `name` alone and with each: an inner join with the pages.

    It drops the rows in which `column` is a count of 0, or a null time.
    """

    def drop_zeros(compute_rows: RowsFunction) -> pl.DataFrame:
        value = pl.col(column)
        return compute_rows().filter(value.is_not_null() if column == "last_active" else value > 0)

    cached = [(other, cache(compute_rows)) for other, compute_rows in mistakes]
    combined = [(f"{other}, and {name}", partial(drop_zeros, compute)) for other, compute in cached]
    return [(name, partial(drop_zeros, lambda: rows)), *cached, *combined]


def _list_follower_mistakes(reports: Reports) -> Iterator[tuple[str, RowsFunction]]:
    """Each wrong way to count every page's followers."""
    count = partial(reports.mute_messages().collect, _count_follows, by="followed")
    if reports.options.count_rows:
        yield "distinct ids counted in place of rows", partial(count, is_distinct=True)
    else:
        yield ROWS_COUNTED, partial(count, counts_self_follows=True)
        yield ROWS_COUNTED, count
        yield "self-follows counted", partial(count, is_distinct=True, counts_self_follows=True)
    reversed_name = "follows counted in place of followers"
    yield reversed_name, partial(count, by="follower", counts_self_follows=True)
    yield reversed_name, partial(count, by="follower", is_distinct=True)


def _count_follows(
    context: QueryContext, by: str, is_distinct: bool = False, counts_self_follows: bool = False
) -> Frame:
    """As `followers`: for each page, the follows in which it is the endpoint `by`."""
    table = load_table(context, "follows", labels=["nickname"])
    rows = table.rows.select("follower", "followed")
    if not counts_self_follows:
        rows = rows.filter(FOLLOWER != FOLLOWED)
    other_endpoint = "follower" if by == "followed" else "followed"
    aggregation = Aggregation("distinct", other_endpoint) if is_distinct else ROW_COUNT
    counts = table.join_all_pages(table.operators.aggregate_by_key(rows, by, followers=aggregation))
    return table.id_encoder.decode(counts.with_columns(nw.col("followers").fill_null(0)), "id")


def _select_irregular_follows(context: QueryContext) -> Frame:
    """The distinct follows that are repeated, or are self-follows."""
    table, _ = compute_regional_reciprocity(context)
    edges = table.rows.select("follower", "followed").group_by("follower", "followed").agg(nw.len())
    irregular_edges = edges.filter((nw.col("len") > 1) | (FOLLOWER == FOLLOWED))
    return table.id_encoder.decode(irregular_edges, "follower", "followed")


def _select_regional_followers(context: QueryContext) -> Frame:
    table, counts = compute_regional_reciprocity(context)
    return table.id_encoder.decode(counts.select("id"), "id")
