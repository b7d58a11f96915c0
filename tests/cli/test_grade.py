"""`grade`, on answers that plain Python computes from the files."""

import csv
import gzip
import io
import json
import os
import random
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path

import polars as pl
import pytest

import circlenet
from circlenet.tasks.grading import submissions
from circlenet.tasks.hadoop_jobs import JOBS

FRIEND_LISTS = "A : B C D\nB : A C D E\nC : A B D E\nD : A B C E\nE : B C D F\nF : E\n"
CUTOFF = 1_000_000 - 90 * 24


class Solutions:
    """Each task's rows, as tuples. The arguments of a method introduce a mistake."""

    def __init__(self, directory):
        self.directory = directory
        pages, follows, activity = (
            list(csv.reader((directory / f"{name}.csv").read_text().splitlines()))
            for name in ("CircleNetPage", "Follows", "ActivityLog")
        )
        self.pages = {int(id): labels for id, *labels in pages}
        self.follows = [(int(row[1]), int(row[2])) for row in follows]
        self.links = [(a, b) for a, b in set(self.follows) if a != b]
        self.visits = [(int(row[1]), int(row[2]), int(row[4])) for row in activity]

    @cached_property
    def network(self):
        return circlenet.load(self.directory)

    def add_nicknames(self, ids):
        return [(id, self.pages[id][0]) for id in sorted(set(ids))]

    def solve_a(self):
        return list(Counter(labels[3] for labels in self.pages.values()).items())

    def solve_b(self, page_ids=None, score=lambda count: count, limit=10):
        counts = Counter(page_ids or [page for _, page, _ in self.visits])
        # The highest id wins a tie, unlike in `top-pages`.
        ids = sorted(counts, key=lambda id: (score(counts[id]), id), reverse=True)[:limit]
        return [(id, *self.pages[id][:2], counts[id]) for id in ids]

    def solve_c(self, hobby="Chess"):
        return [(nick, job) for nick, job, _, own in self.pages.values() if own == hobby]

    def solve_d(self, edges=None):
        counts = Counter(b for _, b in edges or self.links)
        return [(id, nick, counts[id]) for id, nick in self.add_nicknames(self.pages)]

    def solve_e(self):
        pages = defaultdict(list)
        for actor, page, _ in self.visits:
            pages[actor].append(page)
        return [(id, len(pages[id]), len(set(pages[id]))) for id in self.pages]

    def solve_f(self, edges=None, min_count=0):
        rows = [row for row in self.solve_d(edges) if row[2] >= min_count]
        total = sum(row[2] for row in rows)
        return [row for row in rows if row[2] * len(rows) > total]

    def solve_g(self, cutoff=CUTOFF):
        active_ids = {actor for actor, _, time in self.visits if time >= cutoff}
        return self.add_nicknames(self.pages.keys() - active_ids)

    def solve_h(self):
        return self.add_nicknames(a for a, _ in self.list_one_way())

    def list_regional(self):
        return [(a, b) for a, b in self.links if self.pages[a][2] == self.pages[b][2]]

    def list_one_way(self):
        return set(self.list_regional()) - {(b, a) for a, b in self.links}


@pytest.fixture(scope="module")
def solutions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("course")
    circlenet.generate(directory, scale=0.001, seed=5, edge_cases=True)
    return Solutions(directory)


def join_fields(rows, separator=",", template="{}"):
    return "".join(template.format(separator.join(map(str, row))) + "\n" for row in rows)


def format_labeled(rows):
    labels = ["Key", "Total", "Distinct", "Count"]
    return join_fields([map("{}: {}".format, labels, row, strict=False) for row in rows], " - ")


def format_spark_table(rows):
    header = [f"_c{index}" for index in range(len(rows[0]))]
    return f"+---+\n{join_fields([header, *rows], ' |', '|{}|')}+---+\n"


def format_quoted_csv(rows):
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows([["id", "name", "value"], *rows])
    return "\ufeff" + buffer.getvalue()


LAYOUTS = {
    "hadoop": lambda rows: "".join(f"{key}\t{join_fields([rest])}" for key, *rest in rows),
    "pig": lambda rows: join_fields(rows, template="({})"),
    "labeled": format_labeled,
    "multiline": lambda rows: format_labeled(rows).replace(" - ", "\n"),
    "reversed": lambda rows: join_fields([row[::-1] for row in rows[::-1]], ";"),
    "repeated": lambda rows: join_fields(rows * 2, " "),
    "quoted": format_quoted_csv,
    "table": format_spark_table,
    "json": lambda rows: json.dumps(
        [dict(zip("wxyz", row, strict=False)) for row in rows], indent=1
    ),
    "ranked": lambda rows: (
        "Top 10 results\n"
        + "".join(f"{rank}. {join_fields([row], ', ')}" for rank, row in enumerate(rows, 1))
        + "Took 12 seconds\n"
    ),
}


def grade_texts(network, write, task, texts, **options):
    """By name, the verdict and the counts of each text, and its note."""
    paths = [write(f"submissions/{name}", text) for name, text in texts.items()]
    grades = network.grade(f"Task{task.upper()}" if len(task) == 1 else task, *paths, **options)
    assert grades["submission"].to_list() == paths
    return dict(zip(texts, (row[1:] for row in grades.rows()), strict=True))


def drop_notes(grades):
    return {name: grade[:4] for name, grade in grades.items()}


@pytest.mark.parametrize("task", "abcdefgh")
def test_right_answer_passes_in_every_layout(solutions, write, task):
    rows = getattr(solutions, f"solve_{task}")()
    texts = {name: layout(rows) for name, layout in LAYOUTS.items()}
    grades = grade_texts(solutions.network, write, task, texts)
    assert drop_notes(grades) == dict.fromkeys(LAYOUTS, ("pass", 0, 0, 0))


@pytest.mark.parametrize("task", "abcdefgh")
def test_one_changed_row_fails_in_every_layout(solutions, write, task):
    rng = random.Random(task)
    rows = getattr(solutions, f"solve_{task}")()
    texts, expected = {}, {}
    for index, (name, layout) in enumerate(LAYOUTS.items()):
        changed = list(rows)
        row = changed.pop(rng.randrange(1, min(len(rows), 9)))
        if index % 3 == 0:
            expected[name] = ("fail", 1, 0, 0)
        elif index % 3 == 1:
            stranger = [999 if isinstance(value, int) else "Stranger" for value in row]
            changed[1:1] = [row, stranger]
            expected[name] = ("fail", 0, 1, 0)
        else:
            last = row[-1] + 1 if isinstance(row[-1], int) else "Other"
            changed.insert(1, (*row[:-1], last))
            expected[name] = ("fail", 0, 0, 1)
        texts[name] = layout(changed)
    assert drop_notes(grade_texts(solutions.network, write, task, texts)) == expected


def list_mistakes(solutions):
    """The task, the name and the rows of each usual mistake."""
    s = solutions
    actors = {actor for actor, _, _ in s.visits}
    reversed_links = [(b, a) for a, b in s.links]
    follow_counts = Counter(s.follows)
    rows_counted = "rows counted in place of distinct ids"
    never_acted = "people who never acted left out"
    no_followers = "pages with no followers left out"
    one_per_count = list({row[3]: row for row in s.solve_b(limit=None)}.values())[:10]
    return [
        ("b", "every page tied at tenth place listed", s.solve_b(limit=11)),
        ("b", "one page kept for each count, as in a map keyed by count", one_per_count),
        ("b", "counts sorted as text", s.solve_b(score=str)),
        ("b", "the least visited pages listed", s.solve_b(score=lambda count: -count)),
        ("b", "distinct visitors counted in place of visits",
         s.solve_b([page for _, page in {visit[:2] for visit in s.visits}])),
        ("b", "actors counted in place of visited pages", s.solve_b([a for a, _, _ in s.visits])),
        ("d", no_followers, [row for row in s.solve_d() if row[2]]),
        ("d", rows_counted, s.solve_d(s.follows)),
        ("d", rows_counted, s.solve_d([(a, b) for a, b in s.follows if a != b])),
        ("d", f"{rows_counted}, and {no_followers}", [r for r in s.solve_d(s.follows) if r[2]]),
        ("d", "self-follows counted", s.solve_d(set(s.follows))),
        ("d", "follows counted in place of followers", s.solve_d(reversed_links)),
        ("e", never_acted, [row for row in s.solve_e() if row[1]]),
        ("e", rows_counted, [(id, total, total) for id, total, _ in s.solve_e()]),
        ("f", rows_counted, s.solve_f(s.follows)),
        ("f", "follows counted in place of followers", s.solve_f(reversed_links)),
        ("g", "days taken as hours", s.solve_g(1_000_000 - 90)),
        ("g", "people last active exactly 90 days ago included", s.solve_g(CUTOFF + 1)),
        ("g", never_acted, [row for row in s.solve_g() if row[0] in actors]),
        ("g", "only people who never acted listed", s.solve_g(0)),
        ("g", "active people listed in place of inactive ones",
         s.add_nicknames(s.pages.keys() - dict(s.solve_g()).keys())),
        ("h", "self-follows taken as not returned",
         s.solve_h() + s.add_nicknames(a for a, b in s.follows if a == b)),
        ("h", "a repeated follow taken as a returned one",
         s.add_nicknames(edge[0] for edge in s.list_one_way() if follow_counts[edge] == 1)),
        ("h", "the followed listed in place of their followers",
         s.add_nicknames(b for _, b in s.list_one_way())),
        ("h", "returned follows not left out", s.add_nicknames(a for a, _ in s.list_regional())),
        ("h", "regions ignored", s.add_nicknames(a for a, _ in set(s.links) - set(reversed_links))),
    ]  # fmt: skip


@pytest.mark.parametrize("task", "bdefgh")
def test_usual_mistake_is_named(solutions, write, task):
    mistakes = [mistake[1:] for mistake in list_mistakes(solutions) if mistake[0] == task]
    texts = {index: LAYOUTS["hadoop"](rows) for index, (_, rows) in enumerate(mistakes)}
    options = {"count_rows": False} if task in "df" else {}
    grades = grade_texts(solutions.network, write, task, texts, **options)
    assert [(grade[0], grade[4]) for grade in grades.values()] == [
        ("fail", f"Usual mistake: {name}.") for name, _ in mistakes
    ]


def test_mistakes_about_the_mean_are_named(write):
    # Pages 1 to 5 have 0, 0, 1, 2 and 2 followers, so the mean is 1, or 5/3 without the zeros.
    pages = pl.DataFrame({"id": range(1, 6), "name": ["Al", "Bo", "Cy", "Di", "Ed"]})
    network = circlenet.load(pages=pages, follows=[(1, 3), (1, 4), (2, 4), (1, 5), (2, 5)])
    grades = grade_texts(network, write, "f", {"right": "Di 1.0\nEd 1.0\n", "equal": "3\n4\n5\n"})
    assert grades["right"][0] == "pass"
    assert grades["equal"][4] == "Usual mistake: pages at exactly the mean included."
    network = circlenet.load(pages=pages, follows=[(1, 4), (1, 5), (2, 5), (3, 5)])
    grades = grade_texts(network, write, "f", {"zeros": "5\n"})
    assert grades["zeros"][4] == "Usual mistake: pages with no followers left out of the mean."


def test_optional_columns_are_checked_only_if_present(solutions, write):
    rows = solutions.solve_b()
    other_rows = rows[1:] + rows[:1]
    variants = {
        "ids": [row[:1] for row in rows],
        "one line": [[row[0] for row in rows]],
        "padded numbers": [(f"{row[0]:06}", f"{row[3]}.00") for row in rows],
        "no count": [row[:3] for row in rows],
        "no id": [row[1:] for row in rows],
        "no names": [(row[0], row[3]) for row in rows],
        "constant count": [(*row[:3], 1) for row in rows],
        "negated count": [(*row[:3], -row[3]) for row in rows],
        "failed join": [(row[0], "null", "null", row[3]) for row in rows],
        "hobby for job title": [(*row[:2], solutions.pages[row[0]][3]) for row in rows],
        "invented names": [(row[0], f"person{row[0]}") for row in rows],
        "shifted names": [(a[0], *b[1:3]) for a, b in zip(rows, other_rows, strict=True)],
    }
    texts = {name: join_fields(rows) for name, rows in variants.items()}
    grades = drop_notes(grade_texts(solutions.network, write, "b", texts))
    assert list(grades.values()) == [("pass", 0, 0, 0)] * 6 + [("fail", 0, 0, 10)] * 6


def test_right_names_do_not_excuse_wrong_ids(solutions, write):
    rows = solutions.solve_g()
    texts = {"offset": join_fields((id + 1000, nickname) for id, nickname in rows)}
    grades = drop_notes(grade_texts(solutions.network, write, "g", texts))
    assert grades == {"offset": ("fail", len(rows), len(rows), 0)}


def test_names_may_hold_separators_digits_and_keywords(write):
    names = ["Ann", "Ann 2", "O'Brien, Jr.", "Total", "7", "Zoë", "Ann", "\N{OWL}"]
    pages = pl.DataFrame({"id": range(1, 9), "nickname": names})
    follows = [(a, b) for b in range(1, 9) for a in range(10, 10 + b + 1)] + [(1, 2)]
    rows = [(id, name, id + 1 + (id == 2)) for id, name in pages.rows()]
    texts = {name: LAYOUTS[name](rows) for name in ("hadoop", "quoted", "json")}
    texts["by name"] = join_fields([row[1:] for row in rows], "\t")
    texts["json lines"] = "\n".join(map(json.dumps, rows))
    texts["one Ann"] = join_fields([row[1:] for row in rows[1:]], "\t")
    network = circlenet.load(pages=pages, follows=follows)
    grades = drop_notes(grade_texts(network, write, "d", texts))
    assert list(grades.values()) == [("pass", 0, 0, 0)] * 5 + [("fail", 1, 0, 0)]


def test_text_ids_and_thousands_separators_pass(write):
    follows = [(f"fan-{index}", "the-star") for index in range(1200)] + [
        ("the-star", "fan-1"),
        ("fan-2", "fan-1"),
    ]
    network = circlenet.load(follows=follows)
    texts = {"table": "the-star  1,200\nfan-1  2\n", "wrong": "the-star  1,201\nfan-1  2\n"}
    texts["stranger"] = "stranger\nthe-star\nfan-1\n"
    grades = drop_notes(grade_texts(network, write, "f", texts))
    assert list(grades.values()) == [("pass", 0, 0, 0), ("fail", 0, 0, 1), ("fail", 0, 1, 0)]


def test_options_change_answer_key(solutions, write):
    def grade(task, rows, **options):
        return grade_texts(solutions.network, write, task, {"a": join_fields(rows)}, **options)["a"]

    assert grade("c", solutions.solve_c("Hiking"))[::4] == ("pass", "The hobby is `Hiking`.")
    assert grade("c", solutions.solve_c("Hiking"), hobby="chess")[0] == "fail"
    assert grade("d", solutions.solve_d(solutions.follows), count_rows=True)[0] == "pass"
    row_counts = solutions.solve_d(solutions.follows)
    for task, rows in (("d", row_counts), ("f", solutions.solve_f(solutions.follows))):
        assert grade(task, rows)[::4] == (
            "pass",
            "Counts repeats and self-follows, as the original job does.",
        )
    note = grade("d", [row for row in row_counts if row[2]])[4]
    assert note == "Usual mistake: pages with no followers left out."
    note = grade("d", solutions.solve_d(), count_rows=True)[4]
    assert note == "Usual mistake: distinct ids counted in place of rows."
    assert grade("g", solutions.solve_g(1_000_000 - 24), days=1)[0] == "pass"
    with pytest.raises(circlenet.UsageError, match="--hobby applies only to TaskC"):
        grade("d", [], hobby="Chess")


@pytest.mark.parametrize(
    "to_id", [str, lambda letter: str(ord(letter) - 64)], ids=["text", "number"]
)
def test_friend_layouts_and_mistakes(write, to_id):
    lists = {
        to_id(line[0]): set(map(to_id, line[4:].split())) for line in FRIEND_LISTS.splitlines()
    }
    all_pairs = [(a, b, sorted(lists[a] & lists[b])) for a in lists for b in lists if a < b]
    rows = [(a, b, common) for a, b, common in all_pairs if b in lists[a]]
    right = {
        "arrows": "".join(f"({a} {b}) -> ({' '.join(common)})\n" for a, b, common in rows),
        "both orders": "".join(f"{b}-{a}\t{c[::-1]}\n{a},{b}\t{c}\n" for a, b, c in rows),
        "counted": "a,b,count,common\n" + join_fields((a, b, len(c), *c) for a, b, c in rows),
        "python": repr([((a, b), set(common) or []) for a, b, common in rows]),
        "prose": "".join(f"{', '.join(c) or 'none'} shared by {a} and {b}\n" for a, b, c in rows),
        "long": join_fields((a, b, id) for a, b, common in rows for id in common or [""]),
    }
    if to_id is str:
        right["letters"] = "".join(f"{a}{b}\t{''.join(common)}\n" for a, b, common in rows)
    mistakes = {
        "pairs with no common friend left out": [(a, b, *c) for a, b, c in rows if c],
        "counts given in place of lists": [(a, b, len(c)) for a, b, c in rows],
        "all pairs listed, and not only pairs of friends": [
            (a, b, *c) for a, b, c in all_pairs if c
        ],
    }
    texts = right | {name: join_fields(rows, " ") for name, rows in mistakes.items()}
    texts["stranger"] = right["arrows"].replace(")\n", f" {to_id('Z')})\n", 1)
    write("lists.txt", "".join(f"{id}: {' '.join(friends)}\n" for id, friends in lists.items()))
    network = circlenet.load("lists.txt")
    grades = grade_texts(network, write, "Friend", texts)
    assert {name: grades[name][0] for name in right} == dict.fromkeys(right, "pass")
    for name in mistakes:
        assert grades[name][::4] == ("fail", f"Usual mistake: {name}.")
    assert grades["stranger"][:4] == ("fail", 0, 0, 1)


def test_output_of_every_job_passes(cli, sample):
    files = {"PAGES": "CircleNetPage", "FOLLOWS": "Follows", "ACTIVITY": "ActivityLog"}
    network = circlenet.load(sample)
    for name, (parameters, _) in JOBS.items():
        if name != "Friend":
            arguments = [
                sample / f"{files[word]}.csv" if word in files else f"{name}/{word}{index}"
                for index, word in enumerate(parameters.removesuffix(" HOBBY").split())
            ]
            assert cli("job", name, *arguments, *["Chess"] * ("HOBBY" in parameters)).status == 0
            assert network.grade(name, arguments[-1])["verdict"].item() == "pass", name


def test_file_formats_and_unreadable_submissions(solutions, write, cli, monkeypatch):
    rows = solutions.solve_a()
    text = join_fields(rows, "\t")
    write("parts/part-r-00000", join_fields(rows[:5]))
    write("parts/part-r-00001.gz", gzip.compress(join_fields(rows[5:]).encode()))
    for name in ("_SUCCESS", ".part-r-00000.crc", "README.txt"):
        write(f"parts/{name}", "1 2 3")
    write("utf16", text.encode("utf-16"))
    pl.DataFrame(rows, ["hobby", "pages"], orient="row").write_parquet("rows.parquet")
    write("binary", b"\xff\xd8\xff\xe0 and more")
    write("truncated.gz", gzip.compress(text.encode())[:40])
    write("nested/counts/part-00000", text)
    write("nested/final/part-00000", text)
    write("pipe/_SUCCESS", "")
    os.mkfifo("pipe/part-00000")
    monkeypatch.setattr(submissions, "MAX_SUBMISSION_BYTES", 1 << 20)
    write("large", "\n" * (2 << 20))
    expected_notes = {
        "binary": "is not UTF-8 text", "truncated.gz": "corrupt or truncated",
        "absent": "does not exist", "nested": "several directories", "pipe": "no output files",
        "large": "limit of 1 MB", write("empty", ""): "It has no rows",
        "parts": "", "utf16": "", "rows.parquet": "",
    }  # fmt: skip
    status, out, err = cli("grade", "TaskA", solutions.directory, *expected_notes)
    assert (status, err.splitlines()[-1]) == (0, "Passed 3 of 10 submissions.")
    grades = csv.DictReader(io.StringIO(out))
    assert grades.fieldnames == ["submission", "verdict", "missing", "extra", "wrong", "note"]
    for grade, note in zip(grades, expected_notes.values(), strict=True):
        assert grade["verdict"] == ("fail" if note else "pass") and note in grade["note"], grade


def test_submitted_text_stays_text_in_grades(solutions, write, cli):
    text = join_fields(solutions.solve_a()) + "=1+1,\x1b[2J\u202e" + "x" * 500
    assert cli("grade", "TaskA", solutions.directory, write("=A1\x1b", text), "-o", "g.csv")[0] == 0
    (grade,) = csv.DictReader(Path("g.csv").read_text().splitlines())
    assert grade["submission"] == "'=A1\ufffd"
    assert grade["note"].startswith("Extra: line ") and len(grade["note"]) < 120
    assert "`=1+1,\ufffd[2J\ufffdxxx" in grade["note"]


def test_invalid_arguments_are_usage_errors(solutions, write, cli):
    write("ann/part-00000", "Chess\t1\n")
    for arguments in (["TaskZ", "ann"], ["TaskA"], ["TaskA", "ann", "-o", "ann/part-00000"]):
        assert cli("grade", arguments[0], solutions.directory, *arguments[1:]).status == 2
    assert Path("ann/part-00000").read_text() == "Chess\t1\n"


@pytest.mark.spark
@pytest.mark.parametrize("task", "fh")
def test_grades_are_equal_on_both_engines(solutions, write, spark, task):
    mistakes = [rows for name, _, rows in list_mistakes(solutions) if name == task]
    texts = dict(enumerate(map(join_fields, [getattr(solutions, f"solve_{task}")(), *mistakes])))
    with circlenet.load(solutions.directory, spark=spark) as network:
        actual = grade_texts(network, write, task, texts)
    assert actual == grade_texts(solutions.network, write, task, texts)
