"""Splitting an input line, for the mappers of tasks B and H."""

from collections.abc import Sequence
from typing import NamedTuple

from circlenet.tasks.tracing.driver import File


class Page(NamedTuple):
    id: str
    nickname: str
    job_title: str
    region: str


def split_fields(line: str) -> list[str]:
    """Split at every comma, as the original jobs do. Quotes have no meaning."""
    return [field.strip() for field in line.split(",")]


def parse_page(line: str) -> Page | None:
    match split_fields(line):
        case [id, nickname, job_title, region, _hobby, *_] if id:
            return Page(id, nickname, job_title, region)
    return None


def cache_pages(files: Sequence[File]) -> dict[str, Page]:
    """The pages by id. On Hadoop each task reads its own copy, from the distributed cache."""
    return {page.id: page for file in files for line in file if (page := parse_page(line))}
