"""Grading submissions for one task, and the table of grades."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl

from circlenet.engines.base import Frame
from circlenet.errors import CircleNetError, DataError, UsageError, require_path
from circlenet.messages import format_count, sanitize_text
from circlenet.options import DEFAULT_INACTIVE_DAYS
from circlenet.reports.registry import CLASSIC_REPORTS, resolve_report_name
from circlenet.tables.context import QueryContext
from circlenet.tables.loader import load_table
from circlenet.tasks.grading import answers
from circlenet.tasks.grading.answers import Answer, GradeOptions, Reports
from circlenet.tasks.grading.difference import Difference, format_line, quote_text
from circlenet.tasks.grading.page_key import PageKey, build_page_key
from circlenet.tasks.grading.page_rows import PageRows
from circlenet.tasks.grading.pair_rows import PairRows, build_pair_key
from circlenet.tasks.grading.submissions import list_rewrites, read_submission
from circlenet.tasks.grading.tokens import PAGE_COLUMNS, Tokenizer

# By report name.
_ANSWERS: dict[str, Callable[[Reports], Answer]] = {
    "hobbies": answers.answer_task_a,
    "top-pages": answers.answer_task_b,
    "with-hobby": answers.answer_task_c,
    "followers": answers.answer_task_d,
    "favorites": answers.answer_task_e,
    "above-average": answers.answer_task_f,
    "inactive": answers.answer_task_g,
    "one-way": answers.answer_task_h,
    "common-friends": answers.answer_friend,
}
# By option: its default, and the tasks that it applies to.
_OPTION_TASKS: dict[str, tuple[object, Sequence[str]]] = {
    "hobby": (None, ["TaskC"]),
    "count_rows": (None, ["TaskD", "TaskF"]),
    "days": (DEFAULT_INACTIVE_DAYS, ["TaskG"]),
    "as_of": (None, ["TaskG"]),
    "links": (None, ["Friend"]),
    "all_pairs": (False, ["Friend"]),
}
_GRADE_SCHEMA = {
    "submission": pl.String,
    "verdict": pl.String,
    "missing": pl.Int64,
    "extra": pl.Int64,
    "wrong": pl.Int64,
    "note": pl.String,
}
_MAX_TRIED_HOBBIES = 50
_MISTAKE_PREFIX = "Usual mistake: "
_ROW_COUNT_NOTE = "Counts repeats and self-follows, as the original job does."


def resolve_task(task: object) -> str:
    """The name of the report that answers `task`, which may be given as a class or a report."""
    if re.fullmatch(r"(?i)(\w+\.)*friend|common[-_]friends", str(task)):
        return "common-friends"
    with suppress(UsageError):
        if (name := resolve_report_name(task)) in _ANSWERS:
            return name
    raise UsageError(f"TASK cannot be {task!r}. Choose from TaskA to TaskH, or Friend.")


def get_task_table(task: object) -> str | None:
    """The table that a lone file is, as DATA for `task`."""
    report = CLASSIC_REPORTS.get(resolve_task(task))
    return report.table if report else "friends"


def grade_submissions(
    context: QueryContext, task: object, submissions: Sequence[object], options: GradeOptions
) -> pl.DataFrame:
    report_name = resolve_task(task)
    for name, (default, tasks) in _OPTION_TASKS.items():
        if getattr(options, name) != default and report_name not in map(resolve_task, tasks):
            raise UsageError(
                f"--{name.replace('_', '-')} applies only to {' and '.join(tasks)}. Leave it out."
            )
    paths = [require_path("SUBMISSION", submission) for submission in submissions]
    if not paths:
        raise UsageError("Give at least one submission: a file, or a directory of part files.")
    grader = _Grader(Reports(context, options), report_name)
    # The original jobs count rows, and CircleNet's reports distinct followers.
    count_tasks = _OPTION_TASKS["count_rows"][1]
    accepts_either = options.count_rows is None and report_name in map(resolve_task, count_tasks)
    row_reports = Reports(context, options._replace(count_rows=True)).mute_messages()
    get_row_grader = cache(lambda: _Grader(row_reports, report_name))
    rows = []
    with context.messages.track_progress("Grading", len(paths)) as advance:
        for path in paths:
            grade = grader.grade_submission(path)
            if accepts_either and grade.verdict == "fail":
                grade = _select_grade(grade, get_row_grader().grade_submission(path))
            *cells, note = grade
            rows.append((_sanitize_cell(path), *cells, _sanitize_cell(note) or None))
            advance(1)
    grades = pl.DataFrame(rows, _GRADE_SCHEMA, orient="row")
    pass_count = len(grades.filter(verdict="pass"))
    context.messages.log_info(f"Passed {pass_count:,} of {format_count(len(paths), 'submission')}.")
    return grades


class _Grade(NamedTuple):
    verdict: str
    # Counts of rows, or None if the submission cannot be read.
    missing: int | None
    extra: int | None
    wrong: int | None
    note: str


def _select_grade(distinct_grade: _Grade, row_grade: _Grade) -> _Grade:
    """For a submission that fails on distinct counts, its grade on row counts if that fits it."""
    if row_grade.verdict == "pass":
        return row_grade._replace(note=_ROW_COUNT_NOTE)
    counts_rows = answers.ROWS_COUNTED in distinct_grade.note
    return (
        row_grade if counts_rows and row_grade.note.startswith(_MISTAKE_PREFIX) else distinct_grade
    )


class _Reading(NamedTuple):
    """One way to split a submission into rows, and how those differ from the right answer."""

    lines: pl.DataFrame
    rows: PageRows | PairRows
    difference: Difference
    # For task C, the hobby that the submission picked.
    hobby: str | None = None


class _Grader:
    """The answer keys of one task. That of a mistake is computed when a submission first fails."""

    def __init__(self, reports: Reports, report_name: str) -> None:
        self._reports = reports
        self._report_name = report_name
        self._is_friend = report_name == "common-friends"
        # The assignment lets each student pick a hobby.
        self._infers_hobby = report_name == "with-hobby" and reports.options.hobby is None
        answer_reports = reports.mute_messages() if self._infers_hobby else reports
        self._answer = _ANSWERS[report_name](answer_reports)
        self._tokenizer = Tokenizer.from_pages(self._collect_pages(), is_exact=self._is_friend)
        self._key = self._build_key(self._answer.rows)
        self._get_mistake_key = cache(self._build_mistake_key)
        self._get_hobby_key = cache(self._build_hobby_key)

    def grade_submission(self, path: str) -> _Grade:
        try:
            lines = read_submission(self._reports.context.engine.resolve_path(path))
        except (CircleNetError, OSError) as error:
            return _Grade("fail", None, None, None, f"Cannot be read: {error}")
        reading = self._compare_lines(lines)
        if reading.difference.total:
            readings = [reading, *map(self._compare_lines, list_rewrites(lines))]
            reading = min(readings, key=lambda reading: reading.difference.total)
        missing, extra, wrong, _ = reading.difference
        verdict = "fail" if reading.difference.total else "pass"
        return _Grade(verdict, missing, extra, wrong, self._format_note(reading))

    def _compare_lines(self, lines: pl.DataFrame) -> _Reading:
        lines = self._tokenizer.split_lines(lines)
        row_class = PairRows if self._is_friend else PageRows
        rows: Any = row_class(lines.filter("is_row"), self._tokenizer.pages)
        if self._infers_hobby and (hobbies := rows.list_likely_hobbies()[:_MAX_TRIED_HOBBIES]):
            readings = (
                _Reading(lines, rows, rows.compare(key), hobby)
                for key, hobby in map(self._get_hobby_key, hobbies)
            )
            return min(readings, key=lambda reading: reading.difference.total)
        return _Reading(lines, rows, rows.compare(self._key))

    def _format_note(self, reading: _Reading) -> str:
        notes = [f"The hobby is {quote_text(reading.hobby)}."] if reading.hobby else []
        if not reading.difference.total:
            if len(captions := reading.lines.filter(~pl.col.is_row & pl.col.has_number)):
                notes.append(f"Not a row: {format_line(captions)}.")
        elif not reading.lines["is_row"].any():
            notes.append("It has no rows.")
        elif mistake := self._find_mistake(reading.rows):
            notes.append(f"{_MISTAKE_PREFIX}{mistake}.")
        else:
            notes.append(reading.difference.example)
        return " ".join(notes)

    def _find_mistake(self, rows: Any) -> str | None:
        """The first usual mistake whose answer key `rows` equal."""
        for name, compute_rows in self._answer.mistakes:
            key = self._get_mistake_key(compute_rows)
            if key is not None and rows.equals(key):
                return name
        return None

    def _build_key(self, rows: pl.DataFrame) -> PageKey | pl.DataFrame:
        if self._is_friend:
            return build_pair_key(rows, self._tokenizer)
        return build_page_key(rows, self._answer.columns, self._tokenizer, self._answer.mean)

    def _build_mistake_key(self, compute_rows: answers.RowsFunction) -> Any:
        """None if the mistake needs a column that the data lacks, or too much work."""
        try:
            return self._build_key(compute_rows())
        except CircleNetError:
            return None

    def _build_hobby_key(self, hobby_token: str) -> tuple[Any, str]:
        """The key of the hobby with this token, and the hobby as the pages spell it."""
        has_hobby = self._tokenizer.pages["hobby"] == hobby_token
        hobby = self._tokenizer.page_values.filter(has_hobby)["hobby"][0]
        muted = self._reports.mute_messages()
        reports = Reports(muted.context, muted.options._replace(hobby=hobby))
        return self._build_key(answers.answer_task_c(reports).rows), hobby

    def _collect_pages(self) -> pl.DataFrame:
        """Everything that a row may be about, with those of PAGE_COLUMNS that the data has."""
        rows = self._answer.rows
        if self._report_name == "hobbies":
            return rows.select("nickname")
        collect_pages = partial(self._reports.mute_messages().collect, _select_pages)
        if not self._is_friend:
            return collect_pages(table_name=CLASSIC_REPORTS[self._report_name].table)
        ids = pl.concat([rows["a"], rows["b"], rows["common"].explode()]).drop_nulls()
        people = ids.cast(pl.String).unique().to_frame("id")
        with suppress(DataError):  # friend lists need no pages
            names = collect_pages(table_name="pages").select("id", "nickname").cast(pl.String)
            return people.join(names, on="id", how="left")
        return people


def _select_pages(context: QueryContext, table_name: str) -> Frame:
    """The pages; or if there is no such table, the ids in the table `table_name`."""
    pages = context.find_table("pages")
    roles = [role for role in PAGE_COLUMNS if pages and role in pages.roles]
    table = load_table(context, "pages" if pages else table_name, page_roles=roles)
    columns = dict.fromkeys(["id", "nickname", *roles])
    return table.id_encoder.decode(table.pages.select(*columns), "id")


def _sanitize_cell(text: str) -> str:
    """A file's name or lines may hold control codes, which `cat grades.csv` would execute."""
    return sanitize_text(text).replace("\n", " ")
