"""Exports of MongoDB, Django and Firebase. Al follows Bo and Cy, and Bo follows Cy."""

import json
import re
import shlex

import pytest
from support.examples import FOLLOWERS, PAIRS, summarize_rows
from support.frames import get_parsed_ids

PEOPLE = ["al", "bo", "cy"]
FOLLOWING = {id: [b for a, b in PAIRS if a == id] for id in PEOPLE}
FOLLOWER_LISTS = {id: [a for a, b in PAIRS if b == id] for id in PEOPLE}
USERS = {id: {"name": id.upper(), "email": f"{id}@example.org"} for id in PEOPLE}


def build_mongo_lines(wrap_member):
    return "\n".join(
        json.dumps({"_id": {"$oid": id}, "following": list(map(wrap_member, FOLLOWING[id]))})
        for id in PEOPLE
    )


def build_sets(lists, marker=True):
    return {id: dict.fromkeys(members, marker) for id, members in lists.items() if members}


def read_followers(cli, path):
    """The result, after pasting the first option that an error offers, if there is one."""
    status, out, err = cli("followers", path)
    options = shlex.split(re.search(", give (--.*)", err)[1]) if status else []
    return options, summarize_rows(cli("followers", path, *options).out or out, "id", "followers")


@pytest.mark.parametrize(
    "wrap_member",
    [
        lambda id: {"$oid": id},
        lambda id: {"$oid": id} if id == "bo" else id,
        lambda id: {"_id": {"$oid": "key"}, "user": {"$oid": id}, "createdAt": {"$date": "2024"}},
        lambda id: {"username": "x", "id": id},
    ],
)
def test_list_members_may_be_objects(cli, write, wrap_member):
    assert read_followers(cli, write("u.json", build_mongo_lines(wrap_member))) == ([], FOLLOWERS)


def test_object_ids_are_read_on_each_engine(read, write):
    path = write("u.json", build_mongo_lines(lambda id: {"$oid": id}))
    assert get_parsed_ids(read(path), "follows") == [*PAIRS, ("cy", "cy")]


def test_object_ids_are_read_from_csv(cli, write):
    text = '_id,following\nal,"[{""$oid"":""bo""},{""$oid"":""cy""}]"\nbo,"[{""$oid"":""cy""}]"\n'
    assert read_followers(cli, write("u.csv", text)) == ([], FOLLOWERS)


@pytest.mark.parametrize("line_count", [0, 5000])
def test_member_with_a_status_is_not_counted(cli, write, line_count):
    earlier = f"{build_mongo_lines(lambda id: {'user': id})}\n" * line_count
    text = earlier + build_mongo_lines(lambda id: {"user": id, "status": "pending"})
    assert cli("followers", write("u.json", text))[:2] == (1, "")


def test_django_fixture_has_a_table_for_each_model(cli, write):
    users = [{"model": "net.user", "pk": id, "fields": {"username": id.upper()}} for id in PEOPLE]
    follows = [
        {"model": "net.follow", "pk": index, "fields": {"follower": a, "following": b}}
        for index, (a, b) in enumerate(PAIRS)
    ]
    post = {"model": "net.post", "pk": 1, "fields": {"author": "al"}}
    out = cli("followers", write("data.json", json.dumps([*users, post, *follows]))).out
    assert summarize_rows(out, "nickname", "followers") == FOLLOWERS.upper()


@pytest.mark.parametrize(
    "nodes",
    [
        {"following": build_sets(FOLLOWING)},
        {"followers": build_sets(FOLLOWER_LISTS, 1700000000000)},
        {"followers": build_sets(FOLLOWER_LISTS), "following": build_sets(FOLLOWING)},
        {"follows": build_sets(FOLLOWING, {"uid": "x", "since": "2024-01-01"})},
        {"follows": {f"-k{i}": {"from": a, "to": b} for i, (a, b) in enumerate(PAIRS)}},
        {"follow": {id: {"following": members} for id, members in build_sets(FOLLOWING).items()}},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_firebase_tree_has_a_table_for_each_node(cli, write, nodes, indent):
    path = write("export.json", json.dumps({"version": 2, "users": USERS} | nodes, indent=indent))
    out = cli("followers", path).out
    assert summarize_rows(out, "nickname", "followers") == FOLLOWERS.upper()


@pytest.mark.parametrize(("live", "inactive"), [(True, False), ("accepted", "pending")])
def test_firebase_link_that_is_not_live_stops_the_run(cli, write, live, inactive):
    tree = {"users": USERS, "following": build_sets(FOLLOWING, live) | {"cy": {"al": inactive}}}
    options, rows = read_followers(cli, write("export.json", json.dumps(tree)))
    assert (options[0], rows) == ("--where", FOLLOWERS)
