"""Which table each argument is, and which table each option applies to."""

import os

import pytest
from support.frames import get_rows

import circlenet
from circlenet import DataError

FRIENDS = "source,target\n1,2\n2,3\n2,4\n"


def test_follows_options_resolve_unnamed_table_to_follows(cli, write):
    write("three.csv", "5,1,2\n5,2,3\n6,3,4\n")
    command = (
        "common-friends three.csv --columns follower=2,followed=3 --links either --counts-only"
    )
    assert cli(*command.split()).out == "a,b,count\n1,2,0\n2,3,0\n3,4,0\n"


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("followers f.csv --columns a=2,b=1", "friends"),
        ("followers f.csv --header pages=yes", "pages"),
        ("followers --follows f.csv --encoding activity=cp1252", "activity"),
        ("suggest f.csv --columns exclude.a=2", "exclude"),
        ("suggest f.csv --follows f.csv --time-unit days", "activity"),
    ],
)
def test_option_for_missing_table_raises(cli, write, command, table):
    write("f.csv", "1,2\n")
    status, out, err = cli(*command.split())
    assert (status, out) == (2, "")
    assert f"is for the {table} table, and there is none" in err


def test_unnamed_table_is_not_resolved_to_supplied_table(cli, write):
    result = cli("check", write("edges.csv", "1,2\n"), "--friends", write("f.txt", "a : b c\n"))
    assert result.status == 0
    assert {line.split(",")[0] for line in result.out.split()} >= {"follows", "friends"}


def test_targeted_options_resolve_unnamed_table(cli, write):
    write("w.csv", "src,dst\nzoë,bob\n".encode("cp1252"))
    assert "follows,rows,1" in cli("check", "w.csv", "--encoding", "follows=cp1252").out
    write("log.csv", "user,page,time\n" + "1,2,45300\n" * 10_000 + "2,1,45382.5\n")
    assert "activity,rows,10001" in cli("check", "log.csv", "--time-unit", "days").out


def test_time_unit_allows_fraction_after_sample(read, write):
    path = write("log.csv", "user,page,time\n" + "1,2,45200\n" * 10_000 + "2,1,45382.5\n")
    assert get_rows(read(path, time_unit="days").inactive(182.25)) == [(1, None, 45200)]
    assert get_rows(read(path, time_unit="days").inactive(182.5)) == []


@pytest.mark.parametrize("times", [["45382", "soon"], ["soon"]])
def test_error_does_not_suggest_option_already_passed(cli, write, times):
    write("log.csv", "user,page,time\n" + "".join(f"1,2,{time}\n" for time in times))
    status, _, err = cli("inactive", "log.csv", "--time-unit", "days")
    assert (status, "'soon' is not a number" in err, "--time-unit" in err) == (1, True, False)
    status, _, err = cli("check", "log.csv", "--time-unit", "days", "--skip-bad-rows")
    assert (status, "--skip-bad-rows" in err) == (1, False)


def test_unqualified_layout_applies_to_friends(cli, write):
    write("net/follows.csv", "1,2\n")
    write("net/friends.txt", "A,B,C\nB,A,C\n")
    assert "friends,distinct links,4" in cli("check", "net", "--layout", "lists").out


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("app_id,blocker_id,blocked_id\n9,1,3\n9,4,2\n", ""),
        ("id,blocker_id,blocked_id,created_at\n7,3,1,2024-01-01\n", ""),
        ("id,rank,suggested,score\n1,1,3,1\n", ""),
        ("1,3,2024-01-01\n", ""),
        ("app,who,whom\n9,1,3\n9,4,2\n", "--columns exclude.a=who,exclude.b=whom"),
        ("1,4\n1,3\n", "--header exclude=yes"),
        ("1,3\n4\n", "--skip-bad-rows"),
        ("1~3\n", "--separator exclude=~"),
    ],
)
def test_exclude_file_is_detected_like_any_table(cli, write, text, options):
    command = [
        "suggest",
        write("f.csv", FRIENDS),
        "--for",
        1,
        "--exclude",
        write("blocks.csv", text),
    ]
    assert cli(*command, *options.split()).out == "id,rank,suggested,score\n1,1,4,1\n"


def test_pair_file_with_third_id_column_is_ambiguous(write):
    network = circlenet.load(write("f.csv", FRIENDS))
    with pytest.raises(DataError, match=r"--columns exclude\.a="):
        network.suggest(exclude=write("blocks.csv", "app,left,with\n2,1,3\n3,4,1\n"))
    with pytest.raises(DataError, match=r"--columns pairs\.a="):
        network.common_friends(pairs="blocks.csv")


def test_error_names_dangling_symlink(cli, write):
    write("net/pages.csv", "id,hobby\n1,go\n")
    os.makedirs("net/follows")
    os.symlink("nowhere.csv", "net/follows/part-0")
    os.symlink("nowhere.csv", "net/friends.csv")
    assert "net/follows/part-0 is a link to nowhere.csv" in cli("report", "net", "-o", "out").err
    os.remove("net/follows/part-0")
    assert "net/friends.csv is a link to nowhere.csv" in cli("report", "net", "-o", "out").err
    assert cli("hobbies", "net").status == 0
