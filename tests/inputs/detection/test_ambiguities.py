"""An ambiguous file makes the command exit with an error, whose suggested options resolve it."""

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

RESULT_COLUMNS = {
    "followers": ("id", "followers"),
    "inactive": ("id",),
    "suggest": ("id", "suggested"),
    "with-hobby": ("nickname",),
    "top-pages": ("id",),
}
LINKS_TEMPLATE = "al,bo,{}\nal,cy,{}\nbo,cy,{}\ndi,al,{}\n"


def build_link_files(column, *values):
    return {"f.csv": f"src,dst,{column}\n" + LINKS_TEMPLATE.format(*values)}


# Each case: the files, the command, a fragment of the correct resolution, and the expected rows.
AMBIGUOUS_CASES = {
    "a row number": (
        {"f.csv": "7,1,2\n8,1,3\n9,2,3\n"},
        "followers f.csv",
        "2 follows column 3",
        "3:2 2:1 1:0",
    ),
    "nested fields": (
        {
            "f.jsonl": '{"did":"al","c":{"k":"r1","$s":"bo"}}\n'
            '{"did":"bo","c":{"k":"r2","$s":"cy"}}\n'
        },
        "followers f.jsonl",
        "did follows c.$s",
        "bo:1 cy:1 al:0",
    ),
    "Django's followers": (
        {
            "a.db": create_database_writer("""
            create table app_user(id); insert into app_user values (1), (2);
            create table app_user_followers(id, from_user_id, to_user_id);
            insert into app_user_followers values (1, 1, 2);""")
        },
        "followers a.db",
        "to_user_id follows from_user_id",
        "1:1 2:0",
    ),
    "pandas' header": ({"f.csv": "0,1\n" + CSV[18:]}, "followers f.csv", "is a header", FOLLOWERS),
    "a first row that is data": (
        {"f.csv": "user,bo\nal,bo\n"},
        "followers f.csv",
        "like the others",
        "bo:2 al:0 user:0",
    ),
    "lists of one length": (
        {"f.txt": "A B C\nB A D\nC A D\nD B C\n"},
        "suggest f.txt --for A",
        "their list",
        "A:D",
    ),
    "nominations": (
        {"f.csv": "id,first,second,third\n1,2,3,\n2,3,,\n3,,,\n4,1,2,3\n"},
        "followers f.csv",
        "their list",
        "3:3 2:2 1:1 4:0",
    ),
    "ids with colons": (
        {"f.txt": "u:1,bo\nu:2,bo\n"},
        "suggest f.txt --for u:1",
        "an edge",
        "u:1:u:2",
    ),
    "letter case": (
        {"f.csv": "src,dst\nAl,bo\n@al,CY\nbo,cy\n"},
        "followers f.csv",
        "one person",
        FOLLOWERS,
    ),
    "letter case that matters": (
        {"f.csv": "src,dst\naB,Ab\n"},
        "followers f.csv",
        "are two",
        "Ab:1 aB:0",
    ),
    "letter case in the blocks": (
        {"f.csv": "src,dst\nal,bo\nbo,cy\nbo,di\n", "x.csv": "src,dst\nAL,cy\n"},
        "suggest f.csv --for al --exclude x.csv",
        "one person",
        "al:di",
    ),
    "a status": (
        build_link_files("status", "Accepted", "accepted", "accepted", "pending"),
        "followers f.csv",
        "only live",
        FOLLOWERS,
    ),
    "a status in codes": (
        build_link_files("status", 2, 2, 2, 0),
        "followers f.csv",
        "status is 2",
        FOLLOWERS,
    ),
    "a status in another language": (
        build_link_files("statut", "accepte", "accepte", "accepte", "en_attente"),
        "followers f.csv",
        "statut is accepte",
        FOLLOWERS,
    ),
    "a deletion time": (
        build_link_files("deleted_at", "", r"\N", "NULL", "2024-01-01"),
        "followers f.csv",
        "only live",
        FOLLOWERS,
    ),
    "an acceptance time": (
        build_link_files("accepted_at", *["2024-01-01"] * 3, ""),
        "followers f.csv",
        "only live",
        FOLLOWERS,
    ),
    "a flag": (
        {
            "f.parquet": create_parquet_writer(
                src=["al", "al", "bo", "di"],
                dst=["bo", "cy", "cy", "al"],
                is_blocked=[False, None, False, True],
            )
        },
        "followers f.parquet",
        "only live",
        FOLLOWERS,
    ),
    "a rating with no header": (
        {"f.csv": LINKS_TEMPLATE.format(5, 1, 2.5, -1)},
        "followers f.csv",
        "only live",
        FOLLOWERS,
    ),
    "a sign named in a comment": (
        {
            "f.txt": "# FromNodeId ToNodeId Sign\n"
            + LINKS_TEMPLATE.format(1, 1, 1, -1).replace(",", " ")
        },
        "followers f.txt",
        "only live",
        FOLLOWERS,
    ),
    "a label": (build_link_files("label", 1, 1, 1, 0), "followers f.csv", "only live", FOLLOWERS),
    "weights that all count": (
        build_link_files("weight", 1, 1, 1, -1),
        "followers f.csv",
        "every row",
        "cy:2 al:1 bo:1 di:0",
    ),
    "two status columns": (
        {"f.csv": "src,dst,state,deleted\nal,bo,active,0\nbo,al,blocked,0\ncy,al,active,1\n"},
        "followers f.csv",
        "only live",
        "bo:1 al:0",
    ),
    "a status past the sample": (
        {"f.csv": "src,dst,status\n" + "al,bo,ok\n" * 20_000 + "bo,al,blocked\n"},
        "followers f.csv",
        "only live",
        "bo:1 al:0",
    ),
    "a column of another table": (
        {"users.csv": "id,bot\nal,0\nbo,1\ncy,0\n", "follows.csv": CSV},
        "followers . --where bot=0",
        "that of pages",
        "cy:1 al:0",
    ),
    "a future time": (
        {"a.csv": "user,page,time\n1,2,2020-01-01\n3,1,2999-01-01\n"},
        "inactive a.csv --days 99999",
        "end of today",
        "2 3",
    ),
    "a future time that is a mistake": (
        {"a.csv": "user,page,time\n1,2,1700000000\n2,1,1600000000\n3,1,9000000000\n"},
        "inactive a.csv",
        "mistakes",
        "2",
    ),
    "day and month": (
        {"a.csv": "user,page,time\n1,2,01/06/2024\n2,1,06/01/2024\n"},
        "inactive a.csv",
        "day comes first",
        "2",
    ),
    "day and month of joining": (
        {
            "activity.csv": "user,page,time\n1,1,2024-06-30\n",
            "users.csv": "id,joined\n1,\n2,01/06/2024\n3,06/01/2024\n",
        },
        "inactive .",
        "day comes first",
        "3",
    ),
    "a unit": ({"a.csv": "user,page,time\n1,2,100\n2,1,9\n"}, "inactive a.csv", "count days", "2"),
    "an early epoch time": (
        {"a.csv": "user,page,time\n1,2,1000000009\n1,2,1000000008\n2,1,999999999\n"},
        "inactive a.csv",
        "that unit",
        "",
    ),
    "an action target with an unknown name": (
        {"a.csv": "user,host,at\nal,bo,2024-01-01\nbo,cy,2024-01-02\n"},
        "top-pages a.csv",
        "acts on host",
        "bo cy",
    ),
    "escaped quotes": (
        {"p.csv": 'id,name,hobby\n1,"Al \\"A\\", C:\\\\",go\n'},
        "with-hobby p.csv --hobby go",
        "escapes quotes",
        'Al "A", C:\\',
    ),
    "quotes that are text": (
        {"p.csv": 'id,name,hobby\n1,"Al" A,go\n'},
        "with-hobby p.csv --hobby go",
        "plain text",
        '"Al" A',
    ),
    "an encoding": (
        {"users.csv": "id\nzoë\n".encode("cp1252"), "follows.csv": "src,dst\nal,zoë\n"},
        "followers .",
        "Excel on Windows",
        "zoë:1",
    ),
    "UTF-16": ({"f.csv": CSV.encode("utf-16")}, "followers f.csv", "UTF-16", FOLLOWERS),
    "a bad row": ({"f.csv": CSV + "al,\\N\n"}, "followers f.csv", "can be left out", FOLLOWERS),
    "several matching files": (
        {"d/follows.csv": CSV, "d/follows.tsv": "x\ty\n"},
        "followers d",
        "follows.csv",
        FOLLOWERS,
    ),
    "a column for each friend": (
        {"f.csv": "Name,Friend 1,Friend 2\nA,B,C\nB,A,D\nC,A,D\nD,B,C\n"},
        "suggest f.csv --for A",
        "their list",
        "A:D",
    ),
    "three columns of friends": (
        {"f.csv": "id,friend1,friend2,friend3\n1,2,3,9\n2,3,,\n"},
        "followers f.csv",
        "their list",
        "3:2 2:1 9:1 1:0",
    ),
    "a row number among the ids": (
        {"f.csv": "1,1,2\n2,1,3\n3,2,3\n"},
        "followers f.csv",
        "2 follows column 3",
        "3:2 2:1 1:0",
    ),
    "a name that gives no direction": (
        {"f.csv": "id,author_id,user_id\n1,bo,al\n2,cy,al\n3,cy,bo\n"},
        "followers f.csv",
        "user_id follows author_id",
        FOLLOWERS,
    ),
    "a header in another language": (
        {"f.csv": "Wer,Wen" + CSV[17:]},
        "followers f.csv",
        "is a header",
        FOLLOWERS,
    ),
    "a header above ids that all recur": (
        {"f.csv": "nom,ami" + CSV[17:] * 10},
        "followers f.csv",
        "is a header",
        FOLLOWERS,
    ),
    "the numbers of nodes and edges": (
        {"f.txt": "3 3\n0 1\n0 2\n1 2\n"},
        "followers f.txt",
        "is a header",
        "2:2 1:1 0:0",
    ),
    "follows of tags": (
        {"f.csv": "user,target_id,target_type\n1,2,User\n1,3,User\n3,2,Tag\n"},
        "followers f.csv",
        "only live",
        "2:1 3:1 1:0",
    ),
    "profiles with two keys": (
        {"profiles.csv": "id,user_id,hobby,name\n1,2,go,Al\n2,1,,Bo\n", "follows.csv": "1,2\n"},
        "followers .",
        "is user_id",
        "2:1 1:0",
    ),
    **{
        f"{column} that is {live} for live links": (
            build_link_files(column, live, live, live, inactive),
            "followers f.csv",
            "only live",
            FOLLOWERS,
        )
        for column, live, inactive in [
            ("is_following", "true", "false"),
            ("deleted_at", "NA", "2024-01-01"),
            ("deleted_at", "0000-00-00 00:00:00", "2024-01-01 10:00:00"),
            ("valid_to", "9999-12-31", "2024-01-01"),
        ]
    },
    "no known name": (
        {"d/export.csv": CSV, "d/partners.csv": "x"},
        "followers d",
        "export.csv holds follows",
        FOLLOWERS,
    ),
    "pages with no id": (
        {"users.csv": "name,town\nAl,2\nBo,2\n", "follows.csv": "1,2\n"},
        "followers .",
        "row numbers",
        "2:1 1:0",
    ),
    "pages of other people": (
        {"users.csv": "id,name\n8,Al\n9,Bo\n", "follows.csv": "1,5\n"},
        "followers .",
        "not needed",
        "5:1 1:0",
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS_CASES)
def test_suggested_option_resolves_ambiguity(cli, write, name):
    """Detection runs in the driver on either engine, so this does not start Spark."""
    files, command, resolution, expected = AMBIGUOUS_CASES[name]
    write_files(write, files)
    status, out, err = cli(*shlex.split(command))
    assert (status > 0, out) == (True, ""), err
    match = re.search(rf"{re.escape(resolution)}.*? give (--.*)", err.partition("Error:")[2])
    assert match, err
    # The suggested option replaces any --where in the command.
    command = re.sub(r" --where \S+", "", command)
    status, out, err = cli(*shlex.split(command), *shlex.split(match[1]))
    assert (status, summarize_rows(out, *RESULT_COLUMNS[command.split()[0]])) == (0, expected), err


PERSON_IDS = range(1, 41)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("user_id,followers,following\n1,120,80\n2,45,80\n3,45,300\n", "it is a count"),
        ("id,nickname,followers\n1,Al,2\n2,Bo,0\n3,Cy,2\n", "it is a count"),
        ("".join(f"{id * 7},{id % 2}\n" for id in PERSON_IDS), "it is a flag"),
        ("id,target\n" + "".join(f"{id},{id % 9}\n" for id in PERSON_IDS), "it is a row key"),
        ("".join(f"{id % 5},{1_700_000_000 + id}\n" for id in PERSON_IDS), "it is a time"),
        ("".join(f"900,{id * 3},2024-01-01\n" for id in PERSON_IDS), "it is a constant"),
        ("src,dst\n1,2024-01-01\n", "found no two columns"),
        ("src,dst,action\n1,2,follow\n1,2,unfollow\n", "a log of events, with unfollows"),
    ],
)
def test_ambiguity_without_valid_resolution_suggests_no_option(cli, write, text, expected_message):
    status, _, err = cli("followers", write("f.csv", text), "--all-rows")
    assert (status, expected_message in err, ", give --" in err) == (1, True, False), err
    assert "Its first rows, as they were split:" in err


@pytest.mark.parametrize(
    "text",
    [
        "user_id,followed_by_id\nbo,al\ncy,al\ncy,bo\n",
        "id,created_at,account_id,target_account_id,notify\n"
        + "".join(f"{index},2024-01-01,{row},t\n" for index, row in enumerate(CSV.split()[1:])),
        "following_user_id,followed_user_id" + CSV[17:],
        ":START_ID(User),:END_ID(User),:TYPE\nal,bo,FOLLOWS\nal,cy,FOLLOWS\nbo,cy,FOLLOWS\n",
        ",,Visual Properties,\nVertex 1,Vertex 2,Color,Width\nal,bo,,\nal,cy,,\nbo,cy,,\n",
        ",0,1\n0,al,bo\n1,al,cy\n2,bo,cy\n",
        "source,target,status,is_close\nal,bo,accepted,0\nal,cy,accepted,1\nbo,cy,accepted,0\n",
        "al,bo,3,1700000000\nal,cy,1,1700000001\nbo,cy,1,1700000002\n",
    ],
)
def test_detection_succeeds_with_sufficient_evidence(cli, write, text):
    status, out, err = cli("followers", write("f.csv", text))
    assert (status, summarize_rows(out, "id", "followers")) == (0, FOLLOWERS), err


def test_html_report_and_errors_omit_private_columns(cli, write):
    write(
        "d/users.csv", "id,username,email,password,created_at\n1,al,al@x.org,hunter2,2024-01-01\n"
    )
    write("d/follows.csv", "1,1\n")
    outcomes = [cli("report", "d", "-o", "out"), cli("hobbies", "d")]
    assert [outcome.status for outcome in outcomes] == [0, 1]
    with open("out/index.html") as html_report:
        output = html_report.read() + "".join(outcome.err for outcome in outcomes)
    assert not re.search("hunter2|al@x", output)
