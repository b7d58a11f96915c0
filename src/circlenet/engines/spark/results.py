"""A result on Spark, which is streamed through the driver in order."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

import polars as pl
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from circlenet.engines.base import Blocks
from circlenet.engines.spark.connection import is_connect
from circlenet.engines.spark.jvm import call_with_retry
from circlenet.inputs.formats.spark_frames import (
    collect_blocks,
    collect_frame,
    create_empty_frame,
    pack_frame,
    unpack_block,
    widen_integers,
)

# Fetching a partition is one Spark job, so a smaller result is collected in a single job instead.
_MIN_STREAMING_BYTES = 64 << 20


@dataclass(frozen=True)
class SparkResult:
    frame: DataFrame
    # The same rows as blocks, if those are available without a conversion from Spark rows.
    packed_frame: DataFrame | None = None

    def collect(self) -> DataFrame:
        return self.frame

    def iterate_blocks(self) -> Blocks:
        """Compute all partitions in parallel, then fetch them to the driver one at a time."""
        yield create_empty_frame(self.frame)
        packed_frame = pack_frame(self.frame) if self.packed_frame is None else self.packed_frame
        with _persist_blocks(packed_frame) as (blocks, size_bytes):
            buffers: Iterator[Any]
            if size_bytes < _MIN_STREAMING_BYTES:
                # `collect` would pickle the bytes, which is several times slower.
                buffers = (block.as_buffer() for block in blocks.toArrow()["block"])
            else:
                buffers = _stream_buffers(blocks)
            for buffer in buffers:
                yield widen_integers(unpack_block(buffer))

    def preview(self, row_count: int) -> tuple[pl.DataFrame, int]:
        first_rows = collect_frame(self.frame.limit(row_count + 1))
        total_count = len(first_rows) if len(first_rows) <= row_count else self.frame.count()
        return first_rows.head(row_count), total_count

    def explain(self) -> str:
        with redirect_stdout(io.StringIO()) as output:
            self.frame.explain()
        return output.getvalue().strip()


def collect_within_limit(frame: DataFrame, max_bytes: int) -> pl.DataFrame | None:
    """Collect `frame`, or return None if its packed size exceeds `max_bytes`."""
    with _persist_blocks(pack_frame(frame)) as (blocks, size_bytes):
        if size_bytes > max_bytes:
            return None
        return collect_blocks(blocks, create_empty_frame(frame))


def _stream_buffers(blocks: DataFrame) -> Iterator[bytes]:
    # A frame's iterator submits its jobs after its SQL execution has ended. Spark's scheduler then
    # keeps them in `activeQueryToJobs`, with every partition that they fetched, until the heap is
    # full. The jobs of an RDD belong to no execution.
    rows = blocks if is_connect(blocks.sparkSession) else blocks.rdd
    return (row.block for row in rows.toLocalIterator(prefetchPartitions=True))


@contextmanager
def _persist_blocks(packed_frame: DataFrame) -> Iterator[tuple[DataFrame, int]]:
    """Persist the blocks on the executors' disks, and yield them with their size in bytes."""
    # The filter drops nothing, but gives the frame a distinct query plan. Otherwise `unpersist`
    # could evict the same blocks that another caller has persisted.
    blocks = packed_frame.where("length(block) > 0").persist(StorageLevel.DISK_ONLY)
    try:
        yield blocks, sum(size for (size,) in blocks.selectExpr("length(block)").collect())
    finally:
        call_with_retry(blocks.unpersist)
