"""An activity table whose parts have different columns."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest
from support.frames import get_messages, get_rows

import circlenet
from circlenet import CircleNetError, DataError
from circlenet.inputs.detection.activity_parts import get_file_action

POSTS = "user_id,created_at,draft\n1,2024-01-01,false\n1,2024-01-02,true\n3,2024-06-01,false\n"
LIKES = "actor,page,time\n1,2,1704300000\n2,3,1717200000\n3,2,1717200001\n"


@pytest.fixture
def parts(write):
    return [write("posts.csv", POSTS), write("likes.csv", LIKES)]


def test_part_without_page_counts_for_actor_only(read, parts):
    network = read(activity=parts)
    assert get_rows(network.favorites()) == [(1, 3, 1), (2, 1, 1), (3, 2, 1)]
    assert get_rows(network.top_pages()) == [(2, None, None, 2), (3, None, None, 1)]
    assert get_rows(network.favorites(action="post")) == [(1, 2, 0), (2, 0, 0), (3, 1, 0)]
    assert [row[0] for row in get_rows(network.inactive())] == [1]
    assert "no page column, whose rows are not visits: posts." in get_messages(network)


@pytest.mark.parametrize("order", [1, -1])
def test_where_applies_to_parts_that_have_its_column(parts, order):
    network = circlenet.load(activity=parts[::order], where="draft=false")
    assert network.favorites().rows() == [(1, 2, 1), (2, 1, 1), (3, 2, 1)]
    assert "that --where does not apply: likes." in get_messages(network)
    network = circlenet.load(activity=parts[::order], where="action=posts")
    assert network.favorites().rows() == [(1, 2, 0), (3, 1, 0)]
    for condition in ("spam=false", "activity.spam=false"):
        with pytest.raises(CircleNetError, match="column spam"):
            circlenet.load(activity=parts[::order], where=condition).favorites()


@pytest.mark.parametrize("table", ["follows", "pages"])
def test_where_needs_its_column_in_every_part_of_other_tables(write, table):
    header = "follower,followed" if table == "follows" else "id,name"
    write(f"data/{table}/a.csv", f"{header},bot\n1,2,true\n")
    write(f"data/{table}/b.csv", f"{header}\n2,1\n")
    with pytest.raises(DataError, match=r"b\.csv has no column bot"):
        circlenet.load("data", where=f"{table}.bot=false").people()


def test_columns_option_applies_to_parts_that_have_its_column(write, parts):
    parts.append(write("photos.csv", "tagged,owner,time\n3,2,2024-02-02\n"))
    network = circlenet.load(activity=parts, columns="activity.actor=owner,activity.page=tagged")
    assert network.favorites().rows() == [(1, 3, 1), (2, 2, 1), (3, 2, 1)]
    with pytest.raises(DataError, match="no column 'author'"):
        circlenet.load(activity=parts, columns="activity.actor=author").favorites()


def test_database_tables_are_named_actions_and_survive_convert(write):
    with closing(sqlite3.connect("app.db")) as database:
        database.executescript(
            "create table posts(user_id, created_at); insert into posts values (1, '2024-01-01');"
            "create table logs(user_id, page_id, action, created_at);"
            "insert into logs values (2, 1, 'view', '2024-01-02');"
        )
    circlenet.load("app.db", activity=["posts", "logs"]).convert("copy")
    rows = pl.read_parquet("copy/activity.parquet").select("actor", "page", "action").rows()
    assert rows == [(1, None, "posts"), (2, 1, "view")]


@pytest.mark.parametrize("first_kind", ["Post", ""])
def test_target_type_is_judged_on_all_rows(write, parts, first_kind):
    rows = f"1,3,{first_kind}\n" * 5000 + "1,3,Post\n2,1,User\n"
    parts.append(write("reactions.csv", f"user_id,target_id,target_type\n{rows}"))
    visits = circlenet.load(activity=parts).top_pages().select("id", "visits")
    assert visits.rows() == [(2, 2), (1, 1), (3, 1)]


def test_small_files_keep_their_own_actions(write, low_size_thresholds):
    for name in ("likes_1", "likes_2", "views_1", "views_2", "views_3"):
        write(f"data/activity/{name}.csv", "user,page\n1,2\n")
    assert circlenet.load("data").top_pages(action="view").rows() == [(2, None, None, 3)]


def test_action_that_no_name_matches_is_an_error(write, parts):
    assert circlenet.load("likes.csv").top_pages(action="like")["visits"].to_list() == [2, 1]
    for activity in (write("log.csv", LIKES), ["log.csv", "posts.csv"]):
        with pytest.raises(CircleNetError, match="found no action column"):
            circlenet.load(activity=activity).top_pages(action="like")


@pytest.mark.parametrize(
    "path",
    [
        "data/likes.csv.gz",
        "likes_2024-01-31.jsonl",
        "likes/part-00000-c000.snappy.parquet",
        "likes.parquet/data_0.parquet",
        "data/likes/day=2024-01-31/export.csv",
        "likes/2024/01/31.csv",
    ],
)
def test_file_action(path):
    assert get_file_action(path) == "likes"
