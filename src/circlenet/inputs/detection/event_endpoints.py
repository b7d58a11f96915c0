"""Detecting the actor and the page of an event log.

A log has the ids of many entities, such as posts and devices, whose numbers may equal those of
people. So under a header, values alone make no column the page.
"""

import re
from dataclasses import replace

from circlenet.inputs.detection import evidence
from circlenet.inputs.detection.endpoint_search import (
    Endpoints,
    EndpointSearch,
    filter_if_any,
    format_column_argument,
)
from circlenet.inputs.detection.endpoints import detect_endpoints, list_candidates
from circlenet.inputs.detection.evidence import Column
from circlenet.inputs.model.ambiguity import Ambiguity, DetectionError, Resolution
from circlenet.inputs.model.vocabulary import (
    PERSON_KIND,
    compare_endpoint_names,
    is_id_name,
    match_endpoint_name,
    rank_person_name,
)

_MAX_ACTOR_RESOLUTIONS = 3


def detect_event_endpoints(search: EndpointSearch) -> tuple[Endpoints, Ambiguity | None]:
    """The actor and the page, with None for one that was not found, and any ambiguity."""
    candidates = [column for column in list_candidates(search) if not evidence.is_row_key(column)]
    if not search.has_header:
        try:
            return list(detect_endpoints(search, "")), None
        except DetectionError as error:
            may_be_key = (
                len(candidates) > 2 and candidates[0].index == 0 and candidates[0].is_unique
            )
            actor = search.explicit[0] or next(iter(() if may_be_key else candidates), None)
            return [actor, search.explicit[1]], error.ambiguity

    candidates = [column for column in candidates if not _has_no_person_ids(column, search)]
    page = search.explicit[1] or _find_named(search, candidates, side=1)
    people = [column for column in candidates if column is not page]
    actor = search.explicit[0] or _find_named(search, people, side=0) or _find_actor(people)
    if (
        actor
        and page
        and not search.explicit[1]
        and evidence.refer_to_different_tables(actor, page)
    ):
        page = None
    if actor and not page:
        profiles = [c for c in people if c is not actor and c.normalized_name.startswith("profile")]
        page = profiles[0] if len(profiles) == 1 else None
    if not any(search.explicit) and not (actor and page) and len(candidates) == 2:
        # The names of a link's endpoints, as in follower,followed, also serve.
        first, second = candidates
        order = compare_endpoint_names(first.name or "", second.name or "", "follows")
        if order and _may_hold_people(first, second) and _may_hold_people(second, first):
            actor, page = candidates[::order]
    if actor and page:
        return [actor, page], None

    if not actor:
        resolutions = tuple(
            Resolution(f"{column.label} acts", ("--columns", f"activity.actor={argument}"))
            for column in people[:_MAX_ACTOR_RESOLUTIONS]
            if (argument := format_column_argument(column, search.columns))
        )
        return [None, page], Ambiguity("found no actor column", resolutions) if people else None
    pairs = [(actor, c) for c in candidates if c is not actor and _may_hold_people(c, actor)]
    error_search = replace(search, explicit=[actor, None])
    ambiguity = error_search.build_error("found no page column", pairs).ambiguity
    return [actor, None], ambiguity if ambiguity.resolutions else None


def _find_named(search: EndpointSearch, columns: list[Column], side: int) -> Column | None:
    """The best-named column for endpoint `side`. target_id is preferred to target_name."""
    matches = {
        column: (not column.normalized_name.startswith("page"), match.is_weak)
        for column in columns
        if (match := search.match_name(column)) and match.side == side
    }
    return min(matches, key=lambda c: (matches[c], evidence.has_label_name(c)), default=None)


def _find_actor(columns: list[Column]) -> Column | None:
    """The column that is named for a person. `source` may also say where traffic comes from."""
    people = list(filter(evidence.is_person_column, columns))
    people = filter_if_any(people, lambda column: not evidence.has_label_name(column))
    people.sort(key=lambda column: rank_person_name(column.name or ""))
    sources = [column for column in columns if column.normalized_name.startswith("source")]
    return next(iter(people + sources), None)


def _may_hold_people(column: Column, endpoint: Column) -> bool:
    """Whether `column` may be the counterpart of `endpoint`. A name like order_id rules it out."""
    name = column.name or ""
    if evidence.refer_to_different_tables(column, endpoint):
        return False
    if match_endpoint_name(name, "follows") and column.normalized_name != "source":
        return True
    if is_id_name(name) and (column.integers or evidence.is_person_column(column)):
        return evidence.is_person_column(column)
    return evidence.share_ids(column, endpoint)


def _has_no_person_ids(column: Column, search: EndpointSearch) -> bool:
    """Whether a column such as target_type shows that none of the ids of `column` are people."""
    kind_column = evidence.find_kind_column(column, search.columns)
    if not (kind_column and kind_column.values):
        return False
    return not any(re.search(PERSON_KIND, kind) for kind in kind_column.distinct_values)
