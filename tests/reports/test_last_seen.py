"""`inactive` from the last_seen of pages, where there is no activity table."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from support.frames import get_rows

import circlenet
from circlenet import CircleNetError

USERS = """id,name,created_at,last_sign_in_at,staff
1,Al,1600000000,2024-06-01,no
2,Bo,1600000000,2024-01-01,no
3,Cy,1600000000,,yes
4,Di,1717000000,,no
5,Ed,1600000000,0000-00-00 00:00:00,no
"""
EXPECTED = [(2, "Bo", datetime(2024, 1, 1, tzinfo=UTC)), (3, "Cy", None), (5, "Ed", None)]


@pytest.fixture(autouse=True)
def users(write):
    write("data/users.csv", USERS)


def test_blank_is_never_and_new_people_are_not_inactive(read):
    assert get_rows(read("data").inactive()) == EXPECTED


def test_as_of(cli):
    network = circlenet.load("data")
    assert network.inactive(as_of="2024-02-01")["id"].to_list() == [3, 5]
    assert network.inactive(as_of="2025-01-01")["id"].to_list() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("data", ["data", "data/users.csv"])
def test_where_applies_to_pages(cli, data):
    lines = cli("inactive", data, "--where", "staff=no").out.splitlines()
    assert lines[1:] == ["2,Bo,2024-01-01T00:00:00Z", "5,Ed,"]


def test_activity_table_takes_priority(write):
    write("data/activity.csv", "user_id,time\n2,2024-06-01\n")
    assert circlenet.load("data").inactive()["id"].to_list() == [1, 3, 5]


def test_convert_and_report_keep_last_seen():
    circlenet.load("data").convert("copy")
    assert circlenet.load("copy").inactive().rows() == EXPECTED
    circlenet.load("copy").report("report")
    assert len(Path("report/inactive.csv").read_text().splitlines()) == 4
    assert "3 people were not seen in the 90 days" in Path("report/index.html").read_text()


def test_time_format_applies_to_column_that_it_fits(write):
    write(
        "data/users.csv", "id,joined,last_login\n1,2020-01-01,01/02/2024\n2,2020-01-01,06/01/2024\n"
    )
    network = circlenet.load("data", time_format="pages=%m/%d/%Y")
    assert network.inactive()["id"].to_list() == [1]
    assert network.trend(every="year")["new_pages"].to_list() == [2]


@pytest.mark.parametrize(
    ("time", "message"), [("last week", "line 27: the time 'last week'"), ("2999-01-01", "--as-of")]
)
def test_unusable_time_is_an_error(write, time, message):
    rows = "".join(f"{id},2024-01-01\n" for id in range(25))
    write("data/users.csv", f"id,last_seen\n{rows}99,{time}\n")
    with pytest.raises(CircleNetError, match=message):
        circlenet.load("data").inactive()
