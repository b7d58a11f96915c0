"""Partitioned directories, and Parquet and Delta as Spark and Hive write them."""

import json
import random
import re
from datetime import datetime
from pathlib import Path
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.examples import FOLLOWERS, PAIRS, summarize_rows
lazy from deltalake import write_deltalake

from circlenet.inputs.formats.arrow import decode_binary_columns
from circlenet.inputs.formats.directories import parse_partitions
from circlenet.paths import LocalPath

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))


@pytest.mark.parametrize(
    ("path", "expected_keys"),
    [
        ("follows/a=1/batch/part-0", "a"),
        ("follows/a=1/batch/b=2/x/y/part-0", "ab"),
        ("export/a=1/batch/part-0", "a"),
        ("follows/a=1/batch/follows.csv", "a"),
        ("net/a=1/b=2/follows.csv", "ab"),
        ("/Users/al/seed=1/net/follows.csv", ""),
        ("seed=1/net/follows/a=1/part-0", "a"),
        ("follows/a=1.csv", ""),
    ],
)
def test_partitions_are_the_directories_within_the_table(path, expected_keys):
    assert "".join(parse_partitions(LocalPath(Path(path)))) == expected_keys


def test_partition_above_a_plain_directory_can_be_filtered(cli, write):
    write("follows/status=accepted/monday/0.csv", "follower,followed\nal,bo\n")
    write("follows/status=pending/monday/0.csv", "follower,followed\ncy,bo\n")
    assert "--where follows.status=accepted" in cli("followers", ".").err
    _, out, _ = cli("followers", ".", "--where", "follows.status=accepted")
    assert summarize_rows(out, "id", "followers") == "bo:1 al:0"


def test_delta_table_with_column_mapping_is_read_by_logical_names(cli):
    table = pa.table({"followed id": TARGETS, "follower id": SOURCES})
    write_deltalake("follows", table, configuration={"delta.columnMapping.mode": "name"})
    assert pq.read_schema(next(Path("follows").rglob("*.parquet"))).names != table.column_names
    _, out, err = cli("followers", ".")
    assert summarize_rows(out, "id", "followers") == FOLLOWERS, err


def test_delta_table_with_unknown_feature_is_not_called_corrupt(cli, write):
    write_deltalake("follows", pa.table({"follower": SOURCES, "followed": TARGETS}))
    features = {"readerFeatures": ["teleport"], "writerFeatures": ["teleport"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    write(f"follows/_delta_log/{1:020}.json", json.dumps({"protocol": protocol}))
    assert "uses a feature that cannot be read" in cli("followers", ".").err


def test_parquet_ids_may_be_plain_bytes(on_engine):
    ids = {"follower": pa.array(SOURCES, pa.binary()), "followed": pa.array(TARGETS, pa.binary(2))}
    pq.write_table(pa.table(ids), "follows.parquet", store_schema=False)
    _, out, err = on_engine("followers follows.parquet")
    assert summarize_rows(out, "id", "followers") == FOLLOWERS, err


def test_bytes_are_decoded_as_python_decodes_them():
    def decode_value(value):
        try:
            if not re.search("[\0-\x08\x0b\x0c\x0e-\x1f]", text := value.decode()):
                return text
        except UnicodeDecodeError:
            pass
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()

    generator = random.Random(2)
    boundaries = bytes.fromhex("00 0a 41 7f 80 8f 90 9f a0 bf c1 c2 df e0 ed ef f0 f1 f4 f5")
    values = [bytes(generator.choices(boundaries, k=n)) for n in (1, 2, 3, 4, 16) * 10_000]
    frame = decode_binary_columns(pl.DataFrame({"id": values}))
    assert frame["id"].to_list() == list(map(decode_value, values))
    nested = pl.DataFrame({"user": [{"friends": [b"al", None, b"\xff"], "age": 3}]})
    assert decode_binary_columns(nested).item() == {"friends": ["al", None, "ff"], "age": 3}


# "Never" as Spark writes it in UTC, and in a time zone east of UTC.
@pytest.mark.parametrize("never", [datetime(9999, 12, 31), datetime(9999, 12, 30, 23)])
def test_int96_year_9999_means_never(on_engine, never):
    def write_follows(end_times):
        table = pa.table({"follower": SOURCES, "followed": TARGETS, "valid_to": end_times})
        pq.write_table(table, "f", use_deprecated_int96_timestamps=True, store_schema=False)

    write_follows([never] * 3)
    _, out, err = on_engine("followers f")
    assert summarize_rows(out, "id", "followers") == FOLLOWERS, err
    write_follows([never, never, datetime(2024, 1, 1)])
    offered_option = re.search("--where .*", on_engine("followers f").err)[0]
    _, out, err = on_engine(f"followers f {offered_option}")
    assert summarize_rows(out, "id", "followers") == "bo:1 cy:1 al:0", err
