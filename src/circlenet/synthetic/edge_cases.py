"""The rows of `--edge-cases`, on which a correct job and a nearly correct one differ.

They follow the ordinary rows, and involve six new pages in one region. So no ordinary row can
undo them, as a random follow of a page that must have no followers would.
"""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from circlenet.options import DEFAULT_PAGE_COUNT
from circlenet.synthetic import words
from circlenet.synthetic.activity import ACTIVE_WINDOW_START
from circlenet.synthetic.follows import build_follow_rows, compute_mean_degree
from circlenet.synthetic.people import LAST_HOUR, Population, generate_pages, sample_phrases


class _Offset(IntEnum):
    """The id of each new page, minus the number of ordinary pages."""

    LAST_ACTIVE_AT_CUTOFF = 1
    LAST_ACTIVE_BEFORE_CUTOFF = 2
    REPEATING_FOLLOWER = 3
    REPEATEDLY_FOLLOWED = 4
    SELF_FOLLOWER = 5
    TIE_VISITOR = 6


def append_edge_cases(
    rng: np.random.Generator, table: str, batches: Iterator[pl.DataFrame], size: int
) -> Iterator[pl.DataFrame]:
    """Yield `batches`, which are of a network of `size` pages, and then one batch of edge cases."""
    if table == "activity":
        visit_counts = np.zeros(size + 1, np.int64)
        for rows in batches:
            np.add.at(visit_counts, rows["page"].to_numpy(), 1)
            yield rows
        yield _generate_activity(rng, size, visit_counts)
    else:
        yield from batches
        yield _generate_pages(rng, size) if table == "pages" else _generate_follows(rng, size)


def _generate_pages(rng: np.random.Generator, size: int) -> pl.DataFrame:
    people = np.arange(len(_Offset))
    population = Population(size + 1 + people, np.ones_like(people), people, is_skewed=False)
    return generate_pages(rng, population, people)


def _generate_follows(rng: np.random.Generator, size: int) -> pl.DataFrame:
    # Enough repeats to put the followed page above the mean, if rows are counted.
    repeat_count = 3 * compute_mean_degree(size)
    edges = [(_Offset.REPEATING_FOLLOWER, _Offset.REPEATEDLY_FOLLOWED)] * repeat_count
    edges.append((_Offset.SELF_FOLLOWER, _Offset.SELF_FOLLOWER))
    follower_ids, followed_ids = size + np.array(edges).T
    return build_follow_rows(rng, follower_ids, followed_ids)


def _generate_activity(
    rng: np.random.Generator, size: int, visit_counts: NDArray[np.int64]
) -> pl.DataFrame:
    ranking = np.argsort(-visit_counts, kind="stable")
    tenth_id, eleventh_id = ranking[DEFAULT_PAGE_COUNT - 1 : DEFAULT_PAGE_COUNT + 1].tolist()
    shortfall = int(visit_counts[tenth_id] - visit_counts[eleventh_id])
    visitor_id = size + _Offset.TIE_VISITOR
    visits = [
        (size + _Offset.LAST_ACTIVE_BEFORE_CUTOFF, visitor_id, ACTIVE_WINDOW_START - 1),
        (size + _Offset.LAST_ACTIVE_AT_CUTOFF, visitor_id, ACTIVE_WINDOW_START),
        *[(visitor_id, eleventh_id, LAST_HOUR)] * shortfall,
    ]
    rows = pl.DataFrame(visits, ["actor", "page", "time"], orient="row")
    views = sample_phrases(rng, words.VIEWS, len(rows)).alias("action")
    return rows.select("actor", "page", views, "time")
