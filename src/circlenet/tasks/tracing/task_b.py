"""Task B: the ten most visited pages."""

from collections.abc import Iterator, Sequence
from functools import partial
from heapq import nlargest

from circlenet.tasks.tracing.driver import Driver, File, Record
from circlenet.tasks.tracing.fields import Page, cache_pages, parse_page, split_fields

# Both classes.


def map_visit(line: str) -> Iterator[Record]:
    match split_fields(line):
        case [_action_id, _actor, page_id, *_] if page_id:
            yield page_id, 1


def sum_counts(page_id: str, counts: list[int]) -> Iterator[Record]:
    """A sum of partial sums is the total, so this reducer is also a valid combiner."""
    yield page_id, sum(counts)


def map_to_one_key(line: str) -> Iterator[Record]:
    """A ranking needs all lines in one call of the reducer."""
    yield "top", line


# TaskBSimple: count, join all pages in the reducers, and rank.


def tag_page(line: str) -> Iterator[Record]:
    if page := parse_page(line):
        yield page.id, f"P,{page.nickname},{page.job_title}"


def tag_count(line: str) -> Iterator[Record]:
    page_id, count = line.rsplit("\t", 1)
    yield page_id, f"C,{count}"


def join_count(page_id: str, tagged_values: list[str]) -> Iterator[Record]:
    """The tag says which input a value came from. A page with no visits has no C."""
    values = dict(value.split(",", 1) for value in tagged_values)
    if "P" in values:
        yield None, f"{values.get('C', 0)},{page_id},{values['P']}"


def select_top(_key: str, lines: list[str]) -> Iterator[Record]:
    rows = [line.split(",", 1) for line in lines]
    for count, page in nlargest(10, rows, key=lambda row: int(row[0])):
        if count != "0":
            yield None, f"{page},{count}"


def run_simple(driver: Driver, activity: Sequence[File], pages: Sequence[File]) -> list[File]:
    counts = driver.run_job([(activity, map_visit)], sum_counts)
    joined = driver.run_job([(pages, tag_page), (counts, tag_count)], join_count)
    return driver.run_job([(joined, map_to_one_key)], select_top, reducer_count=1)


# TaskBOptimized: count with a combiner, then rank and look up the pages in a cache.


def select_and_join_top(pages: dict[str, Page], _key: str, lines: list[str]) -> Iterator[Record]:
    rows = [line.rsplit("\t", 1) for line in lines]
    known_rows = [(pages[page_id], int(count)) for page_id, count in rows if page_id in pages]
    for page, count in nlargest(10, known_rows, key=lambda row: row[1]):
        yield None, f"{page.id},{page.nickname},{page.job_title},{count}"


def run_optimized(driver: Driver, activity: Sequence[File], pages: Sequence[File]) -> list[File]:
    counts = driver.run_job([(activity, map_visit)], sum_counts, combiner=sum_counts)
    reducer = partial(select_and_join_top, cache_pages(pages))
    return driver.run_job([(counts, map_to_one_key)], reducer, reducer_count=1)
