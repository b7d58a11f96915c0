"""A large JSON array is split into lines without being parsed. The oracle is the `json` module."""

import json
import random
from itertools import batched

import pytest
from support.frames import get_rows

import circlenet
from circlenet import DataError
from circlenet.inputs.formats import documents, json_arrays, json_documents
from circlenet.inputs.formats.json_arrays import MalformedArrayError, split_array_items

TEXTS = ["", "a", '"', "\\", '\\"', "},{", "],[", "]", "\n", "é,", "\\\\"]
ROWS = [{"follower": index, "followed": index % 3, "note": "x"} for index in range(3, 60)]
FOLLOWERS = [(0, None, 19), (1, None, 19), (2, None, 19)]


def generate_value(rng, depth=0):
    kind = rng.randrange(4 if depth < 3 else 2)
    if kind < 2:
        return rng.choice(TEXTS) + rng.choice(TEXTS) if kind else rng.choice([1, -2.5, None, True])
    values = [generate_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return values if kind == 2 else dict(zip(rng.sample(TEXTS, 3), values, strict=False))


def generate_array(rng):
    items = [generate_value(rng) for _ in range(rng.randrange(6))]
    text = json.dumps(items, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)
    return text.replace("\n", rng.choice(["\n", "\r\n"])).encode() + rng.choice([b"", b" \n\n"])


def parse_split_items(rng, text):
    chunks = map(bytes, batched(text, rng.choice([1, 2, 3, 7, 1000]), strict=False))
    lines = b"".join(split_array_items(chunks)).split(b"\n")
    return [json.loads(line) for line in lines if line.strip()]


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr(json_documents, "_MIN_STREAMING_BYTES", 0)
    monkeypatch.setattr(json_arrays, "CHUNK_BYTES", 200)


def test_split_items_equal_parsed_items_for_any_chunk_size():
    rng = random.Random(1)
    for _ in range(400):
        text = generate_array(rng)
        assert parse_split_items(rng, text) == json.loads(text)


def test_truncated_or_extended_array_is_malformed():
    rng = random.Random(2)
    for _ in range(200):
        text = generate_array(rng).rstrip()
        truncated_text = text[: rng.randrange(len(text))]
        for variant in (truncated_text, text + b" []", text + b",1", text[:-1] + b"}"):
            with pytest.raises(MalformedArrayError):
                parse_split_items(rng, variant)


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8-sig"), (2, "utf-16")])
def test_array_of_rows_is_streamed(write, monkeypatch, indent, encoding):
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", 0)
    path = write("follows.json", json.dumps(ROWS, indent=indent).encode(encoding))
    network = circlenet.load(path, encoding=encoding.removesuffix("-sig"))
    assert get_rows(network.followers())[:3] == FOLLOWERS


def test_utf16_document_names_its_encoding(write):
    path = write("follows.json", json.dumps(ROWS, indent=2).encode("utf-16"))
    with pytest.raises(DataError, match=r"give --encoding utf-16$"):
        circlenet.load(path).followers()


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"follower": 4,', '"follower": 4, "follower": 5,', "the key 'follower' twice"),
        ('"follower": 4,', '"follower": 4', r"as JSON \(Expecting ',' delimiter: line 1 column"),
        ('"follower": 50,', '"follower: 50,', r"as JSON \(Expecting"),
        ('"follower": 50,', '"follower": 50', "item 48: the line cannot be read as a JSON object"),
        ('"follower": 50,', '"follower": 50, "a": "\n",', "item 48: the line cannot be read"),
        (', {"follower": 50,', ' {"follower": 50,', "item 47: the line cannot be read"),
        ('{"follower": 50,', '7, {"follower": 50,', "item 48: the line cannot be read"),
        ("}]", "}", r"as JSON \(Expecting"),
    ],
)
def test_streamed_array_with_syntax_error_is_refused(write, old, new, message):
    path = write("follows.json", json.dumps(ROWS).replace(old, new))
    with pytest.raises(DataError, match=message):
        circlenet.load(path).followers()


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(
    "document",
    [
        [[row["follower"], row["followed"]] for row in ROWS],
        [{"model": "app.follow", "pk": row["follower"], "fields": row} for row in ROWS],
        {"follows": ROWS},
    ],
)
def test_other_large_documents_are_parsed_whole(write, document):
    path = write("follows.json", json.dumps(document))
    assert get_rows(circlenet.load(path).followers())[:3] == FOLLOWERS
