"""The manual's examples run. `console` and `python` blocks are run, and `sh` blocks are not."""

import doctest
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from support.examples import (
    APP,
    build_instagram_items,
    create_database_writer,
    create_zip_writer,
    write_files,
)
from support.reference import format_reference

import circlenet
from circlenet.api import friend_graph, load, network

ROOT = Path(__file__).parent.parent
DOCUMENTS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_code_blocks(document):
    """Each block's kind, the file that it stands for if any, and its text."""
    return re.findall(r"^```(\w+)(?: (\S+))?\n(.*?)^```", document.read_text(), re.M | re.S)


def _mark_document(document):
    needs_spark = any(
        "spark" in text
        for kind, _, text in list_code_blocks(document)
        if kind in ("console", "python")
    )
    return pytest.param(document, id=document.name, marks=[pytest.mark.spark] * needs_spark)


@pytest.mark.parametrize(
    "document", [_mark_document(document) for document in DOCUMENTS if list_code_blocks(document)]
)
def test_examples_run(document, cli, write, sample, request, tmp_path):
    if request.node.get_closest_marker("spark"):
        request.getfixturevalue("spark")
    shutil.copytree(sample, "data")
    lists = {
        "followers_1.json": build_instagram_items("al"),
        "following.json": build_instagram_items("al", "bo"),
    }
    write_files(
        write, {"app.db": create_database_writer(APP), "instagram.zip": create_zip_writer(lists)}
    )
    namespace = {}
    for kind, file, text in list_code_blocks(document):
        if file:
            write(file, text)
        elif kind == "python":
            exec(text, namespace)
        elif kind == "console":
            for command, expected in re.findall(r"^\$ circlenet (.*)\n([^$]*)", text, re.M):
                status, out, err = cli(*shlex.split(command))
                assert status == 0, (command, err)
                assert not expected or expected.endswith(out), command
                notices = expected.removesuffix(out).splitlines()  # any lines above the result
                assert set(notices) <= set(err.splitlines()), command


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda document: document.name)
def test_link_targets_exist(document):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", document.read_text()):
        assert (document.parent / target).exists(), target


def test_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == format_reference(), "run: make reference"


@pytest.mark.parametrize("module", [load, network, friend_graph])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module, extraglobs={"load": circlenet.load})
    assert (failed, attempted > 0) == (0, True)


def test_web_app_serves_from_forked_workers(cli, write):
    examples = list_code_blocks(ROOT / "docs/friends.md")
    for _, file, text in examples:
        if file:
            write(file, text)
    assert cli("index", "friends.txt", "-o", "friends.arrow").status == 0
    (arguments,) = (text.split() for _, _, text in examples if text.startswith("gunicorn"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            sys.executable,
            "-m",
            *arguments,
            "--bind",
            f"fd://{listener.fileno()}",
            "-t",
            "0",
        ]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])

        def fetch_json(path):
            connection = HTTPConnection(*listener.getsockname(), timeout=120)
            connection.request("GET", path)
            return json.load(connection.getresponse())

        def fetch_count(pair):
            return fetch_json(f"/common/{pair}")["count"]

        try:
            with ThreadPoolExecutor(4) as pool:
                assert list(pool.map(fetch_count, ["B/C", "A/B", "A/new"] * 8)) == [3, 2, 0] * 8
            assert fetch_json("/suggestions/A") == [{"id": "E", "via": ["B", "C", "D"]}]
            assert fetch_json("/suggestions/A?blocked=E") == []
            rows = fetch_json("/suggestions/new?followed=A&blocked=B")
            assert [row["id"] for row in rows] == ["C", "D", "E"]
        finally:
            server.terminate()
            server.wait()
