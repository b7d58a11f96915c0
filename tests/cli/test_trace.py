import random
from collections import Counter
from pathlib import Path

import pytest

import circlenet
from circlenet.tasks.hadoop_jobs import JOBS
from circlenet.tasks.tracing import input_files
from circlenet.tasks.tracing.classes import CLASSES
from circlenet.tasks.tracing.driver import group_records, partition_records

FRIEND_LISTS = "A : B C D\nB : A C D E\nC : A B D E\nD : A B C E\nE : B C D\n"


def read_rows(path):
    return [line.split(",") for line in path.read_text().splitlines()]


def test_friend_counters_match_worked_example(write):
    # The lists have 18 entries, which are 9 friendships seen from both sides.
    counters = circlenet.trace("Friend", write("friends.txt", FRIEND_LISTS))
    assert counters.rows(named=True) == [
        {"job": 1, "map_input": 5, "map_output": 18, "combine_output": 0,
         "reduce_groups": 9, "reduce_input": 18, "reduce_output": 9}
    ]  # fmt: skip


def test_counters_match_counts_of_the_files(sample, cli):
    regions = {row[0]: row[3] for row in read_rows(sample / "CircleNetPage.csv")}
    visits = [row[2] for row in read_rows(sample / "ActivityLog.csv")]
    follows = [(row[1], row[2]) for row in read_rows(sample / "Follows.csv")]
    regional = {(a, b) for a, b in follows if regions[a] == regions[b]}
    one_way = [a for a, b in regional if (b, a) not in regional]
    page_count, visit_count, visited_count = len(regions), len(visits), len(set(visits))
    half = visit_count // 2
    combined_count = len(set(visits[:half])) + len(set(visits[half:]))
    b_join, h_join = page_count + visited_count, page_count + len(one_way)
    pair_count = len(set(map(frozenset, regional)))
    endpoint_count = len({id for edge in regional for id in edge})
    links, answers = len(regional), len(set(one_way))
    assert circlenet.trace(["TaskB", "TaskH"], sample, mappers=2, reducers=3).rows() == [
        ("TaskBSimple", 1, visit_count, visit_count, 0, visited_count, visit_count, visited_count),
        ("TaskBSimple", 2, b_join, b_join, 0, page_count, b_join, page_count),
        ("TaskBSimple", 3, page_count, page_count, 0, 1, page_count, 10),
        ("TaskBOptimized", 1, visit_count, visit_count, combined_count, visited_count,
         combined_count, visited_count),
        ("TaskBOptimized", 2, visited_count, visited_count, 0, 1, visited_count, 10),
        ("TaskHSimple", 1, len(follows), links, 0, pair_count, links, len(one_way)),
        ("TaskHSimple", 2, h_join, h_join, 0, page_count, h_join, answers),
        ("TaskHOptimized", 1, len(follows), 2 * links, 0, endpoint_count, 2 * links, answers),
    ]  # fmt: skip
    err = cli("trace", "TaskHSimple", "circlenet.taskH.TaskHOptimized", sample).err
    assert f"TaskHSimple: 2 jobs; {links + h_join:,} records shuffled; cached regions" in err
    assert f"TaskHOptimized shuffles {2 * links / (links + h_join) - 1:.0%} more records" in err


def test_keys_are_partitioned_and_sorted_as_by_hadoop():
    # From HashPartitioner.getPartition(key, null, 1000) and Text.compareTo of Hadoop 3.5.
    expected = {
        "": 1, "1": 80, "10": 528, "1234,56789": 494, "2": 81, "A B": 314,
        "Z": 121, "Zoë": 406, "a": 128, "a rather long key": 723, "\uff5e": 279, "\N{OWL}": 739,
    }  # fmt: skip
    records = [(key, None) for key in sorted(expected, key=len)]
    partitions = partition_records(records, 1000)
    assert {key: index for index, part in partitions.items() for key, _ in part} == expected
    assert [key for key, _ in group_records(records)] == list(expected)


def generate_inputs(rng):
    """Small files with unknown ids, repeats, self-links, short rows and one-sided lists."""
    ids = [*map(str, range(1, rng.randint(4, 25))), *rng.choice([[], ["ann", "Zoë", "007"]])]
    regions = ["1", "01", "2", " 2", "north", "North", ""]
    pages = [f"{id},N{id},J{id},{rng.choice(regions)},go" for id in ids[1:]]

    def generate_rows(count):
        return [f"{n},{rng.choice(ids)}, {rng.choice(ids)},5,9" for n in range(count)]

    lists = [f"{id} : {' '.join(rng.choices(ids, k=rng.randint(1, 6)))}" for id in ids]
    rows = {
        "PAGES": [*pages, pages[0], f"{ids[0]},short"],
        "FOLLOWS": [*generate_rows(rng.randint(20, 150)), "9,1", "", "9,,2,5,9"],
        "ACTIVITY": [*generate_rows(rng.randint(5, 60)), "9,1", "9,2,,5,9"],
        "LISTS": [*lists, "99 :"],
    }
    return {name: rng.choice(["\n", "\r\n"]).join(lines) for name, lines in rows.items()}


@pytest.mark.parametrize("seed", range(8))
def test_traced_output_equals_job_output(cli, write, seed):
    rng = random.Random(seed)
    for name, text in generate_inputs(rng).items():
        write(name, text)
    for name in CLASSES:
        parameters = JOBS[name][0].split()
        inputs = [word for word in parameters if Path(word).exists()]
        outputs = [f"{name}/{word}" for word in parameters if word not in inputs]
        assert cli("job", name, *inputs, *outputs).status == 0
        (part_file,) = Path(outputs[-1]).glob("part-*")
        expected = part_file.read_text().splitlines()
        mappers, reducers = rng.choices([1, 2, 3, 7, 1000], k=2)
        records = circlenet.trace(name, *inputs, mappers=mappers, reducers=reducers, records=10**6)
        output = records.filter(job=records["job"].max(), stage="reduce")
        actual = [
            f"{key}\t{value}" if key else value for key, value in output["key", "value"].rows()
        ]
        if name.startswith("TaskB"):
            # Any pages may fill the last places, if they have the right count.
            counts = Path(outputs[0], "part-r-00000").read_text().split()
            lines = [
                f"{id},N{id},J{id},{n}" for id, n in zip(counts[::2], counts[1::2], strict=True)
            ]
            assert len(set(actual)) == len(actual) and set(actual) <= set(lines)
            actual, expected = ([line.split(",")[3] for line in x] for x in (actual, expected))
        assert Counter(actual) == Counter(expected), (name, mappers, reducers)


def test_records_show_combiner_and_each_mapper(write):
    write("activity/part-0", "1,1,2,view,5\n2,1,2,view,6\n")
    write("activity/part-1", "3,2,2,view,7\n")
    write("pages.csv", "1,Al,cook,5,go\n2,Bo,vet,5,go\n")
    records = circlenet.trace("TaskBOptimized", "activity", "pages.csv", reducers=2, records=2)
    assert records.filter(job=1).drop("job").rows() == [
        ("split", 0, None, None, "1,1,2,view,5"), ("split", 0, None, None, "2,1,2,view,6"),
        ("map", 0, None, "2", "1"), ("map", 0, None, "2", "1"),
        ("combine", 0, None, "2", "2"), ("combine", 1, None, "2", "1"),
        ("partition", 0, 1, "2", "2"), ("partition", 1, 1, "2", "1"),
        ("group", None, 1, "2", "[2, 1]"), ("reduce", None, 1, "2", "3"),
    ]  # fmt: skip


def test_input_past_limit_points_to_job(cli, write, sample, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_ROWS", 17)
    for arguments in (["TaskH", sample], ["Friend", write("friends.txt", FRIEND_LISTS)]):
        status, out, err = cli("trace", *arguments)
        assert (status, out) == (1, "") and "`circlenet job`" in err


def test_invalid_arguments_name_the_fix(cli, write, sample):
    write("friends.txt", FRIEND_LISTS)
    circlenet.generate("parquet", 0.0001, format="parquet")
    for arguments, message in [
        (["TaskA", sample], "TaskA cannot be traced"),
        (["TaskBSimple", "friends.txt"], "The inputs of TaskBSimple are ACTIVITY PAGES."),
        (["Friend", "friends.txt", "out"], "and no output"),
        (["Friend", sample], "DATA has no friends table"),
        (["Friend", "friends.txt", "--reducers", "0"], "--reducers cannot be 0"),
        (["Friend", "friends.txt", "-o", "friends.txt"], "friends.txt"),
        (["TaskH", "parquet"], "is not comma-separated text"),
    ]:
        status, _, err = cli("trace", *arguments)
        assert status > 0 and message in err.partition("Error")[2], err
    assert Path("friends.txt").read_text() == FRIEND_LISTS
