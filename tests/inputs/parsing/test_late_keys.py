"""Keys of JSON objects that first appear after the sample."""

import json
import random

import pytest
from support.frames import get_rows

import circlenet
from circlenet import DataError
from circlenet.inputs.detection.detect import detect_part
from circlenet.inputs.model.read_options import ReadOptions
from circlenet.inputs.parsing import streams
from circlenet.paths import LocalPath

LINKS = [{"follower": id, "followed": 1, "app": {"status": "ok"}} for id in range(2, 2002)]


def format_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize("serialize", [format_lines, json.dumps])
@pytest.mark.parametrize(
    ("late_keys", "condition"),
    [
        ({"status": "pending"}, "follows.status="),
        ({"deleted_at": {"$date": "2024-01-01"}}, "follows.deleted_at.$date="),
    ],
)
def test_late_key_marks_link_as_not_live(write, serialize, late_keys, condition):
    write("f.json", serialize([*LINKS, {"follower": 1, "followed": 2, **late_keys}]))
    with pytest.raises(DataError, match="may not be live links") as error:
        circlenet.load("f.json").followers()
    assert condition in str(error.value)
    rows = circlenet.load("f.json", where=condition).followers().rows()
    assert rows[:2] == [(1, None, 2000), (2, None, 0)]


def test_key_of_one_part_is_blank_in_others(read, write):
    write("data/follows/a.jsonl", format_lines(LINKS[:2]))
    write("data/follows/b.jsonl", format_lines([*LINKS[2:], LINKS[0] | {"deleted_at": 1.7e9}]))
    assert get_rows(read("data", where="deleted_at=").followers())[0] == (1, None, 2000)


def test_late_opt_out_is_obeyed(write):
    pages = [{"id": id, "name": f"person {id}"} for id in range(2000, 0, -1)]
    pages[-1]["hide_from_suggestions"] = True
    write("data/pages.jsonl", format_lines(pages))
    write("data/friends.csv", "source,target\n1,2\n2,3\n")
    assert circlenet.load("data").suggest().select("id", "suggested").rows() == [(1, 3)]


@pytest.mark.parametrize("seed", range(5))
def test_columns_are_keys_of_all_records(write, monkeypatch, seed):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 40_000)
    rng = random.Random(seed)
    values = [1, None, 'x "a": {', [{"a": [1]}], "\\", True, -1.5e30]
    records = [dict(link) for link in LINKS]
    expected = {"follower", "followed", "app.status"}
    for record in rng.sample(records, 30):
        key = rng.choice(["é", "a/b", "a*", 'q"', "status", "k"]) + str(rng.randrange(3))
        is_nested = rng.random() < 0.5
        fields = {key: rng.choice(values)}
        record.update({"app": fields} if is_nested else fields)
        expected.add(f"app.{key}" if is_nested else key)
    lines = [json.dumps(record, ensure_ascii=rng.random() < 0.5) for record in records]
    lines[1500:1500] = ["{broken"] * 60
    path = LocalPath.from_string(write("f.jsonl", "\n".join(lines)))
    assert set(detect_part("follows", path, ReadOptions()).schema.columns.names) == expected


def test_map_with_many_keys_is_read(write):
    links = [{"follower": id, "followed": 0, "seen": {f"k{id}": {"n": 1}}} for id in range(12_000)]
    assert circlenet.load(write("f.jsonl", format_lines(links))).followers().row(0)[2] == 11_999
