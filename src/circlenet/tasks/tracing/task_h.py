"""Task H: who follows someone in their own region, and is not followed back."""

from collections.abc import Iterator, Sequence
from functools import partial

from circlenet.inputs.parsing.values import compute_label_keys
from circlenet.tasks.tracing.driver import Driver, File, Record
from circlenet.tasks.tracing.fields import Page, cache_pages, parse_page, split_fields

# Both classes.


def cache_regions(pages: dict[str, Page]) -> dict[str, str]:
    """By id, the region of each page that has one, normalized so that 05 equals 5."""
    regions = {page.id: page.region for page in pages.values() if page.region}
    return dict(zip(regions, compute_label_keys(list(regions.values())), strict=True))


def parse_regional_follow(regions: dict[str, str], line: str) -> Iterator[tuple[str, str]]:
    """Yield (a, b) if `line` says that a follows another person b in the same region."""
    match split_fields(line):
        case [_follow_id, a, b, *_] if a != b and a in regions and regions[a] == regions.get(b):
            yield a, b


# TaskHSimple: group the follows by pair, then join the nicknames in the reducers.


def map_pair(regions: dict[str, str], line: str) -> Iterator[Record]:
    """The key is sorted, so that both directions reach one call of the reducer."""
    for a, b in parse_regional_follow(regions, line):
        yield f"{min(a, b)},{max(a, b)}", f"{a}->{b}"


def select_one_way(pair: str, directions: list[str]) -> Iterator[Record]:
    a, b = pair.split(",")
    if len(set(directions)) == 1:
        yield a if directions[0] == f"{a}->{b}" else b, "F"


def tag_follower(line: str) -> Iterator[Record]:
    yield line.removesuffix("\tF"), "F"


def tag_page(line: str) -> Iterator[Record]:
    if page := parse_page(line):
        yield page.id, f"P,{page.nickname}"


def join_nickname(id: str, tagged_values: list[str]) -> Iterator[Record]:
    nicknames = [value.removeprefix("P,") for value in tagged_values if value != "F"]
    if nicknames and "F" in tagged_values:
        yield None, f"{id},{nicknames[0]}"


def run_simple(driver: Driver, pages: Sequence[File], follows: Sequence[File]) -> list[File]:
    mapper = partial(map_pair, cache_regions(cache_pages(pages)))
    followers = driver.run_job([(follows, mapper)], select_one_way)
    return driver.run_job([(followers, tag_follower), (pages, tag_page)], join_nickname)


# TaskHOptimized: group the follows by person, and look up the nicknames in a cache.


def map_endpoints(regions: dict[str, str], line: str) -> Iterator[Record]:
    """Each follow is shuffled twice: as outgoing (O) from a, and as incoming (I) to b."""
    for a, b in parse_regional_follow(regions, line):
        yield a, f"O,{b}"
        yield b, f"I,{a}"


def select_unreturned(pages: dict[str, Page], id: str, links: list[str]) -> Iterator[Record]:
    outgoing = {link.removeprefix("O,") for link in links if link.startswith("O,")}
    incoming = {link.removeprefix("I,") for link in links if link.startswith("I,")}
    if outgoing - incoming:
        yield None, f"{id},{pages[id].nickname}"


def run_optimized(driver: Driver, pages: Sequence[File], follows: Sequence[File]) -> list[File]:
    cached_pages = cache_pages(pages)
    mapper = partial(map_endpoints, cache_regions(cached_pages))
    return driver.run_job([(follows, mapper)], partial(select_unreturned, cached_pages))
