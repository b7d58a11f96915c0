import os
import re
import tomllib
from pathlib import Path

import polars as pl
import pytest
from support.app_database import APP_SQL, run_sqlite
from support.project_files import uncomment

import circlenet
from circlenet import UsageError

PAGES = "id,name\n1,al\n2,bo\n3,cy\n"
FOLLOWS = "follower,followed\n1,2\n3,2\n"
FOLLOWERS_CSV = "id,nickname,followers\n2,bo,2\n1,al,0\n3,cy,0\n"


def read_settings(path="circlenet.toml"):
    return tomllib.loads(Path(path).read_text())


def test_init_writes_tables_roles_and_options(cli, write):
    write("net/users.csv", "user_id,login_name,is_bot\n1,al,0\n2,bo,0\n3,cy,0\n4,di,1\n")
    write("net/follows.csv", "src,dst\n1,2\n3,2\n4,1\n")
    options = ["--where", "is_bot=0", "--columns", "pages.nickname=login_name"]
    assert cli("init", "net", *options) == (0, "", "Wrote circlenet.toml.\n")
    assert read_settings() == {
        "data": "net",
        "pages": "users.csv",
        "follows": "follows.csv",
        "columns": [
            "pages.id=user_id",
            "follows.follower=src,follows.followed=dst",
            "pages.nickname=login_name",
        ],
        "where": ["pages.is_bot=0"],
    }
    assert cli("followers").out == FOLLOWERS_CSV


def test_init_replaces_no_file(cli, write):
    write("f.csv", FOLLOWS)
    write("circlenet.toml", "not TOML")
    assert "circlenet.toml already exists" in cli("init", "f.csv").err
    os.symlink("absent.toml", "link.toml")
    assert cli("init", "f.csv", "--config", "link.toml").status == 2
    assert Path("circlenet.toml").read_text() == "not TOML"
    assert not Path("absent.toml").exists()


def test_init_writes_paths_relative_to_the_file(cli, write):
    write("net/follows.csv", FOLLOWS)
    write("people.csv", PAGES)
    write("settings/follows.csv", "follower,followed\n2,1\n")
    circlenet.load("net", pages=Path("people.csv"), header={"pages": True}).init("settings/a.toml")
    assert read_settings("settings/a.toml")["pages"] == "../people.csv"
    assert cli("followers", "--config", "settings/a.toml").out == FOLLOWERS_CSV
    with pytest.raises(UsageError, match="an object in memory as pages"):
        circlenet.load("net", pages=pl.DataFrame({"id": [1]})).init()


@pytest.mark.parametrize("name", ["f.csv", "net/edges.csv"])
def test_init_leaves_lone_links_for_each_command_to_interpret(cli, write, name):
    write(name, "source,target\n1,2\n2,3\n")
    data = name.partition("/")[0]
    assert cli("init", data).status == 0
    for command in ("followers", "common-friends"):
        assert cli(command).out == cli(command, data).out != ""


@pytest.mark.parametrize(
    ("files", "choices"),
    [
        (
            {"folks.csv": PAGES, "ties.csv": FOLLOWS},
            ['follows = "ties.csv"', 'pages = "folks.csv"'],
        ),
        (
            {"pages.csv": PAGES, "follow.csv": FOLLOWS, "followers.csv": FOLLOWS + "2,1\n"},
            ['follows = "follow.csv"'],
        ),
        (
            {"pages.csv": PAGES, "follows.csv": "id,author_id,user_id\n7,2,1\n8,2,3\n9,3,3\n"},
            ["follows.follower=user_id,follows.followed=author_id"],
        ),
        (
            {
                "pages.csv": "id,name,is_deleted\n1,al,0\n2,bo,0\n3,cy,0\n4,di,1\n",
                "follows.csv": "src,dst,status\n1,2,accepted\n3,2,accepted\n2,1,pending\n",
            },
            ["pages.is_deleted=0", "follows.status=accepted"],
        ),
        ({"pages.csv": PAGES, "follows.csv": FOLLOWS + "1\n"}, ["skip_bad_rows"]),
    ],
    ids=["unknown tables", "two candidates", "unclear roles", "inactive rows", "bad rows"],
)
def test_uncommented_alternative_gives_the_right_answer(cli, write, files, choices):
    for name, text in files.items():
        write(f"net/{name}", text)
    status, _, err = cli("init", "net")
    assert status == 0
    assert "open ambiguit" in err
    assert cli("followers").status == 1
    uncomment("circlenet.toml", *choices)
    assert cli("followers").out == FOLLOWERS_CSV


def test_pages_that_match_no_id_can_be_ignored(cli, write):
    write("net/users.csv", "id,name\n71,al\n72,bo\n")
    write("net/follows.csv", FOLLOWS)
    assert cli("init", "net").status == 0
    uncomment("circlenet.toml", "ignore =")
    assert cli("followers").out == "id,nickname,followers\n2,,2\n1,,0\n3,,0\n"


def test_policy_table_that_matches_no_columns_gets_alternatives(cli, write):
    write("net/follows.csv", "follower,followed\n1,2\n2,1\n2,3\n3,2\n")
    write("net/blocks.csv", "p,q,r\n1,3,2\n")
    assert cli("init", "net").status == 0
    assert cli("suggest").status == 1
    uncomment("circlenet.toml", "ignore =")
    assert cli("suggest").out.count("\n") == 3


def test_unused_tables_are_proposed_as_parts_of_activity(cli, write):
    events = "create table events as select 6 actor, 1 page, '2024-01-20' time"
    run_sqlite("app.db", APP_SQL + events)
    assert cli("init", "app.db", "--all-rows").status == 0
    assert read_settings()["activity"] == ["events"]
    uncomment("circlenet.toml", '"posts",', '"likes" a', '"comments" a')
    assert "sessions" not in Path("circlenet.toml").read_text()
    assert cli("top-pages", "-n", "3").out.splitlines()[1:] == ["2,bo,,4", "1,al,,1", "3,cy,,1"]


def test_names_from_the_data_stay_text(cli, write):
    name = "x\"'\\\x1b\x7f\u202e\ndata = 'other' #"
    quoted_name = '"' + name.replace('"', '""') + '"'
    run_sqlite(
        "app.db",
        f"""create table users(id, name);
        insert into users values (1, 'al'), (2, 'bo'), (3, 'cy');
        create table {quoted_name}(follower, followed);
        insert into {quoted_name} values (1, 2), (3, 2)""",
    )
    assert cli("init", "app.db", "--ignore", "users", "-o", "lone.toml").status == 0
    assert read_settings("lone.toml") == {"data": "app.db", "ignore": ["users"]}
    assert cli("init", "app.db").status == 0
    assert not re.search("[\x1b\x7f\u202e]", Path("circlenet.toml").read_text())
    uncomment("circlenet.toml", "follows = ")
    assert read_settings()["follows"] == name
    assert cli("followers").out == FOLLOWERS_CSV
