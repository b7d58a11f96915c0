"""The inputs of a search for two endpoints, and its errors, which offer pairs of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from circlenet.inputs.detection import evidence
from circlenet.inputs.detection.evidence import Column
from circlenet.inputs.model.ambiguity import Ambiguity, DetectionError, Resolution
from circlenet.inputs.model.table_schemas import TableSchema
from circlenet.inputs.model.vocabulary import (
    EndpointMatch,
    compare_endpoint_names,
    match_endpoint_name,
)

type Pair = tuple[Column, Column]
# The first and the second endpoint, with None for one that is not known.
type Endpoints = list[Column | None]

_MAX_RESOLUTIONS = 4
# A column lists members if more than this fraction of its distinct values occur among the owners.
_MEMBER_OVERLAP = 0.9


@dataclass(frozen=True)
class EndpointSearch:
    table: TableSchema
    has_header: bool
    # The columns that have no role yet.
    columns: Sequence[Column]
    # The endpoints that --columns assigns.
    explicit: Endpoints

    def match_name(self, column: Column) -> EndpointMatch | None:
        name = column.name or ""
        # A list may be nested, as in social.following.
        name = name.rpartition(".")[2] if column.is_list else name
        return match_endpoint_name(name, self.table.name)

    def compare_names(self, first: Column, second: Column) -> int:
        if not (first.name and second.name):
            return 0
        return compare_endpoint_names(first.name, second.name, self.table.name)

    def order_pair(self, first: Column, second: Column) -> Pair:
        """The two columns, swapped if an option or their names give the reverse order."""
        if any(column in self.explicit for column in (first, second)):
            return (first, second) if self.fits_options((first, second)) else (second, first)
        return (second, first) if self.compare_names(first, second) < 0 else (first, second)

    def fits_options(self, pair: Pair) -> bool:
        return all(given in (None, found) for given, found in zip(self.explicit, pair, strict=True))

    def build_error(self, reason: str, pairs: Sequence[Pair]) -> DetectionError:
        """An error that offers the likeliest of `pairs`, in both orders if the names give none."""
        pairs = [pair for pair in pairs if evidence.are_compatible(*pair)]
        pairs = filter_if_any(pairs, lambda pair: evidence.share_ids(*pair))
        pairs = filter_if_any(pairs, lambda pair: not any(map(evidence.is_likely_row_key, pair)))
        pairs.sort(key=lambda pair: pair[0].index == 0 and pair[0].is_unique)
        resolutions = []
        for first, second in pairs:
            resolutions.append(self._build_resolution(*self.order_pair(first, second)))
            has_order = any(self.explicit) or self.compare_names(first, second)
            if self.table.has_directed_links and self.has_header and not has_order:
                resolutions.append(self._build_resolution(second, first))
        if resolutions and self.table.is_link_table and not any(self.explicit):
            resolutions = self._add_list_resolution(resolutions)
        prefix = "Otherwise" if resolutions else "If two columns do hold ids,"
        hint = self._format_hint(prefix)
        return DetectionError(Ambiguity(reason, tuple(resolutions[:_MAX_RESOLUTIONS]), hint))

    def build_direction_error(self, reason: str, first: Column, second: Column) -> DetectionError:
        resolutions = (self._build_resolution(second, first), self._build_resolution(first, second))
        return DetectionError(Ambiguity(reason, resolutions))

    def build_profiles_error(self) -> DetectionError:
        reason = "it has a row for each profile and no links, so it may be one person's list"
        hint = (
            "For one person's lists, give the directory that has both followers and following.\n"
            + self._format_hint("If two columns do hold ids,")
        )
        return DetectionError(Ambiguity(reason, hint=hint))

    def build_reference_error(self, first: Column, second: Column) -> DetectionError:
        reason = (
            f"{first.label} refers to {first.referenced_table} and {second.label} to"
            f" {second.referenced_table}, so they do not hold the same ids"
        )
        hint = f"Give --{self.table.name} a select that joins them to the same table of people."
        return DetectionError(Ambiguity(reason, hint=hint))

    def _format_hint(self, prefix: str) -> str:
        template = ",".join(f"{self.table.name}.{role}=COLUMN" for role in self.table.id_roles)
        return f"{prefix} name them with --columns {template}."

    def _add_list_resolution(self, resolutions: list[Resolution]) -> list[Resolution]:
        """Offer --layout lists too: first if the columns look like lists, or last if plausible."""
        columns = [c for c in self.columns if evidence.can_hold_ids(c) and not c.is_list]
        if len(columns) <= 2:
            return resolutions
        owner, *members = columns
        name = self.table.name
        options = ["--layout", "lists" if self.table.has_undirected_links else f"{name}=lists"]
        options += ["--header", f"{name}=yes"] if self.has_header else []
        resolution = Resolution("each row is a person and then their list", tuple(options))
        are_members = all(member.compute_overlap(owner) > _MEMBER_OVERLAP for member in members)
        if owner.is_unique and (are_members or evidence.have_numbered_names(*members)):
            # Three columns could still be a row key and two endpoints.
            return [resolution, *(resolutions[:1] if len(members) == 2 else [])]
        may_be_lists = self.table.has_undirected_links or evidence.share_ids(owner, members[-1])
        if may_be_lists and not self.has_header:
            return [*resolutions[: _MAX_RESOLUTIONS - 1], resolution]
        return resolutions

    def _build_resolution(self, first: Column, second: Column) -> Resolution:
        if self.table.has_directed_links:
            condition = f"{first.label} follows {second.label}"
        elif self.table.is_event_log:
            condition = f"{first.label} acts on {second.label}"
        else:
            condition = f"the endpoints are {first.label} and {second.label}"
        assignments = [
            f"{self.table.name}.{role}={format_column_argument(column, self.columns)}"
            for role, column in zip(self.table.id_roles, (first, second), strict=True)
        ]
        return Resolution(condition, ("--columns", ",".join(assignments)))


def format_column_argument(column: Column, columns: Sequence[Column]) -> str:
    """The column as --columns takes it: by its name if that is unique, or else by its number."""
    name = column.name or ""
    is_unique_name = sum(other.name == name for other in columns) <= 1
    is_parsable = name and "," not in name and not name.isdecimal() and name == name.strip()
    return name if is_unique_name and is_parsable else str(column.index + 1)


def filter_if_any[Item](items: list[Item], predicate: Callable[[Item], object]) -> list[Item]:
    """The items that meet `predicate`, or all of them if none does."""
    return list(filter(predicate, items)) or items
