"""One person's followers and followings, as Instagram and X export them."""

import pytest
from support.examples import build_instagram_items, build_x_list, create_zip_writer, write_files

ACCOUNT_EXPORTS = {
    "Instagram": {
        "followers_1.json": build_instagram_items("al"),
        "followers_2.json": build_instagram_items("di"),
        "following.json": {"relationships_following": build_instagram_items("al", "bo")},
        "pending_follow_requests.json": {
            "relationships_follow_requests_sent": build_instagram_items("cy")
        },
    },
    "Instagram's zip": {
        "export.zip": create_zip_writer(
            {
                "connections/followers_and_following/followers_1.json": build_instagram_items(
                    "al", "di"
                ),
                "connections/followers_and_following/following.json": {
                    "relationships_following": build_instagram_items("al", "bo", key="title")
                },
                "media/posts/1.jpg": b"?",
            }
        )
    },
    "X": {
        "data/follower.js": build_x_list("follower", "al", "di"),
        "data/following.js": build_x_list("following", "al", "bo"),
        "data/like.js": "",
    },
    "one column": {"followers.txt": "username\nal\n\ndi\n", "Following.csv": '"al",\r\n"bo",\r\n'},
}


@pytest.mark.parametrize("export", ACCOUNT_EXPORTS)
def test_one_way_reads_account_export(on_engine, write, export):
    write_files(write, ACCOUNT_EXPORTS[export])
    command = f"one-way {'export.zip' if 'zip' in export else '.'} --anywhere --edges"
    assert on_engine(command).out == "follower,followed\nme,bo\n"
    assert on_engine(command, "--all-rows").out == "follower,followed\ndi,me\nme,bo\n"


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({"followers_1.json": build_instagram_items("al")}, "following"),
        ({"following.js": build_x_list("following", "1")}, "followers"),
        ({"following.csv": "al\nbo\n"}, "followers"),
    ],
)
def test_account_export_requires_both_lists(cli, write, files, missing):
    write_files(write, files)
    for data in (".", *files):
        assert f"their {missing} list is missing" in cli("followers", data).err


def build_timed_items(days_by_name):
    return [
        {"string_list_data": [{"value": name, "timestamp": 1_600_000_000 + 86400 * day}]}
        for name, day in days_by_name.items()
    ]


@pytest.mark.parametrize(("first_follower_day", "is_cut"), [(20, False), (700, True)])
def test_instagram_export_cut_to_date_range_is_refused(cli, write, first_follower_day, is_cut):
    following = {"relationships_following": build_timed_items({"bo": 0, "al": 900})}
    followers = build_timed_items({"al": first_follower_day})
    write_files(write, {"followers_1.json": followers, "following.json": following})
    result = cli("one-way", ".", "--anywhere", "--edges")
    assert ('"All time"' in result.err, result.status) == (is_cut, int(is_cut))
    result = cli("one-way", ".", "--anywhere", "--edges", "--all-rows")
    assert result.out == "follower,followed\nme,bo\n"


def build_bluesky_list(key, *names):
    profiles = [{"did": f"did:plc:{name}", "handle": name, "labels": []} for name in names]
    return {"subject": {"did": "did:plc:owner", "handle": "owner"}, key: profiles, "cursor": "x"}


def build_github_list(*names):
    return [
        {"login": name, "id": ord(name[0]), "node_id": name * 2, "gravatar_id": "", "followers": 3}
        for name in names
    ]


def build_mastodon_list(*names):
    return [{"id": str(ord(name[0])), "username": "admin", "acct": name} for name in names]


def build_x_response(*names):
    users = [{"id": str(ord(name[0])), "name": "A", "username": name} for name in names]
    return {"data": users, "errors": [{"title": "Forbidden"}], "meta": {"result_count": 2}}


BLUESKY_LISTS = {
    "followers.json": build_bluesky_list("followers", "al", "di"),
    "follows.json": build_bluesky_list("follows", "al", "bo"),
}
PROFILE_LISTS = {
    "Bluesky": BLUESKY_LISTS,
    "Bluesky's zip": {"export.zip": create_zip_writer(BLUESKY_LISTS)},
    "GitHub": {
        "followers_1.json": build_github_list("al"),
        "followers_2.json": build_github_list("di"),
        "following.json": build_github_list("al", "bo"),
    },
    "Mastodon": {
        "followers.json": build_mastodon_list("al", "di"),
        "following.json": build_mastodon_list("al", "bo"),
    },
    "X": {
        "followers.json": build_x_response("al", "di"),
        "following.json": build_x_response("al", "bo"),
    },
    "CSV with row numbers": {
        "followers.csv": "id,name,followed_by\n1,di,false\n2,al,true\n",
        "following.csv": "id,name\n1,al\n2,bo\n",
    },
    "no followers": {"followers.json": [], "following.json": build_github_list("bo")},
}


@pytest.mark.parametrize("source", PROFILE_LISTS)
def test_two_lists_of_profiles_are_one_persons_lists(cli, write, source):
    write_files(write, PROFILE_LISTS[source])
    result = cli("one-way", "export.zip" if "zip" in source else ".", "--anywhere", "--edges")
    assert result.out == "follower,followed\nme,bo\n", result.err


@pytest.mark.parametrize(
    "text",
    ["username,follows\nal,bo\nbo,cy\n", "id,from_user,to_user,name\n1,al,bo,x\n2,bo,cy,y\n"],
)
def test_edge_lists_are_not_lists_of_profiles(cli, write, text):
    write_files(write, {"follows.csv": text, "followers.csv": text})
    assert cli("followers", ".").out == "id,nickname,followers\nbo,,1\ncy,,1\nal,,0\n"
