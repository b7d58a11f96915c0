"""Runs one MapReduce job in six stages: split, map, combine, partition, group and reduce."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

# A key and a value. A reducer's key is None if its output line has only the value.
type Record = tuple[Any, Any]
# The lines of one input file, or of one reducer's part file.
type File = Sequence[Any]
type Mapper = Callable[[Any], Iterable[Record]]
type Reducer = Callable[[str, list[Any]], Iterable[Record]]

STAGES = ("split", "map", "combine", "partition", "group", "reduce")


class StageRecord(NamedTuple):
    mapper_index: int | None
    reducer_index: int | None
    key: str | None
    value: Any


@dataclass
class JobTrace:
    """The number of records that each stage of one job emitted, and the first `sample_size`."""

    sample_size: int
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    samples: dict[str, list[StageRecord]] = field(
        default_factory=lambda: {stage: [] for stage in STAGES}
    )

    def add_records(
        self,
        stage: str,
        records: Sequence[Record],
        mapper_index: int | None = None,
        reducer_index: int | None = None,
    ) -> None:
        self.counts[stage] += len(records)
        sample = self.samples[stage]
        for key, value in records[: self.sample_size - len(sample)]:
            sample.append(StageRecord(mapper_index, reducer_index, key, value))


@dataclass
class Driver:
    """Runs the jobs of one class, and keeps a trace of each."""

    mappers_per_file: int
    reducer_count: int
    sample_size: int
    traces: list[JobTrace] = field(default_factory=list)

    def run_job(
        self,
        inputs: Sequence[tuple[Sequence[File], Mapper]],
        reducer: Reducer,
        combiner: Reducer | None = None,
        reducer_count: int | None = None,
    ) -> list[File]:
        """Apply each input's mapper to its files, and return the reducers' part files."""
        trace = JobTrace(self.sample_size)
        self.traces.append(trace)
        splits = [
            (split, mapper)
            for files, mapper in inputs
            for file in files
            for split in split_file(file, self.mappers_per_file)
        ]

        reducer_inputs: dict[int, list[Record]] = defaultdict(list)
        for mapper_index, (split, mapper) in enumerate(splits):
            trace.add_records("split", [(None, line) for line in split], mapper_index)
            records = [record for line in split for record in mapper(line)]
            trace.add_records("map", records, mapper_index)
            if combiner:
                records = reduce_groups(group_records(records), combiner)
                trace.add_records("combine", records, mapper_index)
            partitions = partition_records(records, reducer_count or self.reducer_count)
            for reducer_index, partition in sorted(partitions.items()):
                trace.add_records("partition", partition, mapper_index, reducer_index)
                reducer_inputs[reducer_index] += partition

        part_files: list[File] = []
        for reducer_index, records in sorted(reducer_inputs.items()):
            groups = group_records(records)
            trace.add_records("group", groups, reducer_index=reducer_index)
            records = reduce_groups(groups, reducer)
            trace.add_records("reduce", records, reducer_index=reducer_index)
            part_files.append([format_line(key, value) for key, value in records])
        return part_files


def split_file(lines: File, split_count: int) -> list[File]:
    """Up to `split_count` nonempty runs of consecutive lines, of nearly equal length."""
    split_count = min(split_count, len(lines))
    return [
        lines[len(lines) * index // split_count : len(lines) * (index + 1) // split_count]
        for index in range(split_count)
    ]


def partition_records(records: list[Record], reducer_count: int) -> dict[int, list[Record]]:
    """By reducer index, the records that Hadoop's HashPartitioner sends there, sorted by key."""
    get_hash = cache(hash_text)
    partitions = defaultdict(list)
    for record in sort_records(records):
        partitions[(get_hash(record[0]) & 0x7FFF_FFFF) % reducer_count].append(record)
    return partitions


def hash_text(key: str) -> int:
    """Hadoop's `Text.hashCode`, as an unsigned 32-bit integer. Java's bytes are signed."""
    result = 1
    for byte in memoryview(key.encode()).cast("b"):
        result = (31 * result + byte) & 0xFFFF_FFFF
    return result


def sort_records(records: list[Record]) -> list[Record]:
    """Hadoop compares Text keys as UTF-8 bytes, which gives the same order as code points do."""
    return sorted(records, key=itemgetter(0))


def group_records(records: list[Record]) -> list[Record]:
    """Each distinct key, in ascending order, with the list of its values."""
    return [
        (key, [value for _, value in group])
        for key, group in groupby(sort_records(records), itemgetter(0))
    ]


def reduce_groups(groups: list[Record], reducer: Reducer) -> list[Record]:
    return [record for key, values in groups for record in reducer(key, values)]


def format_line(key: str | None, value: object) -> str:
    """The line that Hadoop's TextOutputFormat writes."""
    return str(value) if key is None else f"{key}\t{value}"
