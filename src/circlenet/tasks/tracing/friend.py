"""Friend: the friends that each pair of friends has in common."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from circlenet.tasks.tracing.driver import Driver, File, Record


class Friends(frozenset[str]):
    """A set of ids that prints as `B C D`."""

    def __str__(self) -> str:
        return " ".join(sorted(self))


class FriendList(NamedTuple):
    """One line of the input."""

    person: str
    friends: Friends

    def __str__(self) -> str:
        return f"{self.person} : {self.friends}"


def map_pairs(line: FriendList) -> Iterator[Record]:
    """The pair is sorted, so that the lists of both friends reach one call of the reducer."""
    for friend in sorted(line.friends):
        yield " ".join(sorted([line.person, friend])), line.friends


def intersect_lists(pair: str, lists: list[Friends]) -> Iterator[Record]:
    yield pair, Friends(lists[0] & lists[1])


def run_friend(driver: Driver, friends: Sequence[File]) -> list[File]:
    return driver.run_job([(friends, map_pairs)], intersect_lists)
