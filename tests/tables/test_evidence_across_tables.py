"""Which table and which column hold the people, judged by the ids of the links."""

import json
import re
import shlex

import pytest
from support.examples import (
    CSV,
    FOLLOWERS,
    create_database_writer,
    create_parquet_writer,
    summarize_rows,
    write_files,
)
from support.frames import get_rows

import circlenet

LINKS = "follower_id,followed_id\n1,2\n1,3\n2,3\n"
NAMED_FOLLOWERS = [(3, "Cy", 2), (2, "Bo", 1), (1, "Al", 0)]


@pytest.mark.parametrize(
    "pages",
    [
        "code,username,name\n1,al,Al\n2,3,Bo\n3,cy,Cy\n",
        "id,new_id,name\n901,1,Al\n902,2,Bo\n903,3,Cy\n",
        "id,user_id,name\n2,1,Al\n7,2,Bo\n1,3,Cy\n",
        "id,user_id,name\n1,1,Al\n2,2,Bo\n3,3,Cy\n",
        "id,shoe,name\n1,3,Al\n2,1,Bo\n3,2,Cy\n",
    ],
)
def test_page_id_is_the_column_with_most_link_ids(write, pages):
    write_files(write, {"d/users.csv": pages, "d/follows.csv": LINKS})
    assert get_rows(circlenet.load("d").followers()) == NAMED_FOLLOWERS


def test_frame_index_does_not_displace_a_named_id(cli, write):
    write("users.csv", ",id\n0,1\n1,2\n2,4\n3,5\n")
    write("follows.csv", LINKS)
    status, _, err = cli("followers", ".")
    assert (status, "--columns pages.id=id" in err) == (1, True), err


@pytest.mark.parametrize(
    "files",
    [
        {"users.csv": "email,name\na@x,Al\nb@x,Bo\n\nc@x,Cy\n"},
        {"users.jsonl": "".join(f'{{"name": "{name}"}}\n' for name in ("Al", "Bo", "Cy"))},
        {"users.parquet": create_parquet_writer(name=["Al", "Bo", "Cy"])},
    ],
)
@pytest.mark.parametrize("start", [0, 1])
def test_row_numbers_are_offered_as_ids(cli, write, files, start):
    links = f"follower,followed\n{start},{start + 2}\n{start + 1},{start + 2}\n"
    write_files(write, files | {"follows.csv": links})
    offers = re.findall(r", give (--.*)", cli("followers", ".").err)
    numbered, ignored = (cli("followers", ".", *shlex.split(offer)).out for offer in offers)
    assert summarize_rows(numbered, "nickname", "followers") == "Cy:2 Al:0 Bo:0"
    assert summarize_rows(ignored, "nickname", "followers") == ":2 :0 :0"


def test_row_numbers_serve_on_each_engine(read, write):
    write_files(write, {"d/users.csv": "name,town\nAl,x\nBo,x\nCy,y\n", "d/follows.csv": LINKS})
    assert get_rows(read("d", columns="pages.id=#").followers()) == NAMED_FOLLOWERS


def test_each_table_may_refer_to_another_column(write):
    write("d/users.csv", "id,username\n1,al\n2,bo\n3,cy\n")
    write("d/follows.csv", LINKS)
    write("d/activity.csv", "user,page\nal,bo\n")
    network = circlenet.load("d")
    assert get_rows(network.followers())[0] == (3, "cy", 2)
    assert get_rows(network.top_pages()) == [("bo", "bo", None, 1)]


def test_pages_query_accepts_ids_that_no_link_has(write):
    write_files(write, {"d/users.csv": "username,hobby\nal,go\n", "d/follows.csv": LINKS})
    assert get_rows(circlenet.load("d").hobbies()) == [("go", 1)]


def test_pages_are_the_table_with_most_link_ids(cli, write):
    write("d/users.csv", "id,email\n1,a@x\n2,b@x\n")
    write("d/accounts.csv", "id,name\n1,Al\n2,Bo\n3,Cy\n")
    write("d/follows.csv", LINKS)
    network = circlenet.load("d")
    assert get_rows(network.followers()) == NAMED_FOLLOWERS
    assert "users.csv" in cli("check", "d").out
    write("d/accounts.csv", "id,name\n1,Al\n2,Bo\n3,Cyril\n")
    assert get_rows(network.followers())[0] == (3, "Cyril", 2)


def test_tied_tables_of_different_people_are_ambiguous(cli, write):
    write("users.csv", "id\n1\n2\n3\n")
    write("accounts.csv", "id\n1\n2\n3\n4\n")
    write("follows.csv", LINKS)
    status, _, err = cli("followers", ".")
    assert (status, "--pages users.csv" in err, "--pages accounts.csv" in err) == (1, True, True)
    write("follows.csv", LINKS.replace("follower_id,followed_id", "account_id,target_account_id"))
    assert summarize_rows(cli("followers", ".").out, "id") == "3 2 1 4"


def test_foreign_key_declares_pages_and_their_id(write):
    script = """create table users(id integer primary key, name);
        create table socios(id integer primary key, numero unique, name);
        create table follows(follower_id references socios(numero),
          followed_id references socios(numero));
        insert into users values (1, 'x'), (2, 'y'), (3, 'z');
        insert into socios values (3, 1, 'Al'), (1, 2, 'Bo'), (2, 3, 'Cy');
        insert into follows values (1, 2), (1, 3), (2, 3);"""
    write_files(write, {"a.db": create_database_writer(script)})
    assert get_rows(circlenet.load("a.db").followers()) == NAMED_FOLLOWERS
    ignoring = circlenet.load("a.db", ignore="pages")
    assert get_rows(ignoring.followers())[0] == (3, None, 2)


def test_mirrored_tables_are_one_table(cli, write):
    write("following.csv", "user_id,following_id\nal,bo\nal,cy\nbo,cy\n")
    write("followers.csv", "user_id,follower_id\ncy,bo\nbo,al\ncy,al\n")
    assert summarize_rows(cli("followers", ".", "--count-rows").out, "id", "followers") == FOLLOWERS
    write("followers.csv", "user_id,follower_id\ncy,bo\nbo,al\nal,cy\n")
    status, _, err = cli("followers", ".")
    assert (status, "could each be the follows table" in err) == (1, True)


@pytest.mark.parametrize("has_pages", [False, True])
def test_missing_link_table_error_lists_columns_and_proposes_links(cli, write, has_pages):
    script = f"""create table {"users" if has_pages else "gente"}(id, nome);
        create table fotos(id, dono_id); insert into fotos values (1, 2), (2, 1);
        create table blocks(blocker_id, blocked_id); insert into blocks values (1, 2), (2, 1);
        create table cartas(x, y); insert into cartas values (1, 2), (2, 1), (1, 2), (1, 2);
        create table lacos(x, y); insert into lacos values (1, 2), (2, 3);"""
    write_files(write, {"a.db": create_database_writer(script)})
    status, _, err = cli("followers", "a.db")
    assert (status, re.findall(", give (.*)", err)) == (1, ["--follows lacos"])
    assert "fotos: id, dono_id" in err


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("user_id,page_id,timestamp\n1,2,2024-01-01\n", "activity"),
        ("user_id,target_id,event,created_at\n1,2,like,2024-01-01\n", "activity"),
        ("user_id,created_at\n1,2024-01-01\n1,2024-01-02\n", "activity"),
        ("user_id,name,created_at\n1,Al,2024-01-01\n", "pages"),
        ("source,target,type,time\n1,2,Directed,2024-01-01\n", "follows"),
        (CSV, "follows"),
        (json.dumps([{"id": 1, "name": "Al", "following": [2]}]), "follows"),
    ],
)
def test_lone_file_is_the_table_that_its_header_says(write, text, table):
    findings = circlenet.load(write("export.txt", text)).check()
    assert findings["table"].unique().to_list() == [table]
