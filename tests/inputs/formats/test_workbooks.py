"""Workbooks with stray cells, hidden sheets, and cells whose true value is not in the file."""

import zipfile
from datetime import datetime

import pytest
import xlsxwriter
from support.examples import FOLLOWERS, PAIRS, create_zip_writer, summarize_rows

from circlenet.inputs.formats import sheet_cells, xlsx_package

ROWS = [("follower", "followed"), *PAIRS]
OTHER_ROWS = [("follower", "followed"), ("x", "y")]


@pytest.fixture
def run_followers(cli, monkeypatch):
    """Write sheets of rows, apply `edit` to them, and return the counts or the error."""
    monkeypatch.setattr(sheet_cells, "_BATCH_CELLS", 6)
    monkeypatch.setattr(xlsx_package, "_CHUNK_BYTES", 50)

    def run(sheets, *options, edit=lambda *sheets: None, replacements=()):
        with xlsxwriter.Workbook("w.xlsx", {"default_date_format": "yyyy-mm-dd"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index, 0, row)
            edit(*workbook.worksheets())
        with zipfile.ZipFile("w.xlsx") as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        for old, new in replacements:
            members = {name: content.replace(old, new) for name, content in members.items()}
        create_zip_writer(members)("w.xlsx")
        status, out, err = cli("followers", "w.xlsx", *options)
        return " ".join(err.split()) if status else summarize_rows(out, "id", "followers")

    return run


def write_stray_cell(*sheets):
    sheets[-1].write("XFD1048576", "x")


def test_stray_cell_on_unused_sheet_is_not_read(run_followers):
    assert run_followers({"follows": ROWS, "notes": [["x"]]}, edit=write_stray_cell) == FOLLOWERS


def test_stray_cell_on_used_sheet_is_named_as_the_cause(run_followers):
    assert "sheet follows spans more than" in run_followers(
        {"follows": ROWS}, edit=write_stray_cell
    )


def test_row_far_below_the_table_keeps_its_number(run_followers):
    error = run_followers({"follows": [*ROWS, *[()] * 95, ("x",)]})
    assert "row 100: an id is blank" in error


@pytest.mark.parametrize("method", ["hide", "very_hidden"])
def test_hidden_sheet_of_links_is_read_only_by_option(run_followers, method):
    def hide_last(*sheets):
        getattr(sheets[-1], method)()

    for visible_name in ("Edges", "user_follows"):
        sheets = {visible_name: ROWS, "Follows": OTHER_ROWS}
        assert run_followers(sheets, edit=hide_last) == FOLLOWERS
    sheets = {"This week": ROWS, "Follows": OTHER_ROWS}
    assert "Follows.hidden" in run_followers(sheets, edit=hide_last)
    assert run_followers(sheets, "--follows", "Follows", edit=hide_last) == "y:1 x:0"


def test_hidden_sheet_of_closed_accounts_still_applies(run_followers):
    users = [("id", "is_banned"), ("al", True), ("bo", False), ("cy", False)]
    error = run_followers({"follows": ROWS, "users": users}, edit=lambda _, users: users.hide())
    assert "is_banned is false (2 rows), true (1 row)" in error


@pytest.mark.parametrize("long_id", [2**53 + 1, 1234567890123450000, 1234567890123450])
def test_long_numeric_id_is_refused(run_followers, long_id):
    error = run_followers({"follows": [ROWS[0], *[(1, 2)] * 4, (1, long_id)]}, "--skip-bad-rows")
    assert "cell B6 has an id that is stored as a number" in error


def test_long_number_is_read_if_exact_or_text_or_not_an_id(run_followers):
    rows = [(*ROWS[0], "post"), (1234567890123451, "1234567890123450000", 2**60)]
    assert run_followers({"follows": rows}) == "1234567890123450000:1 1234567890123451:0"


@pytest.mark.parametrize("error_value", ["#REF!", "#N/A"])
def test_row_of_error_cells_is_a_bad_row(run_followers, error_value):
    def write_errors(sheet):
        for column in (0, 1):
            sheet.write_formula(4, column, "=Z1", None, error_value)

    error = run_followers({"follows": ROWS}, edit=write_errors)
    assert "row 5: an id is blank, or an error value" in error
    assert run_followers({"follows": ROWS}, "--skip-bad-rows", edit=write_errors) == FOLLOWERS


@pytest.mark.parametrize("stored_result", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_uncalculated_formula_is_refused_only_in_a_used_column(run_followers, stored_result):
    replacements = [(b"</f><v>0</v>", b"</f>" + stored_result)]
    error = run_followers({"follows": [*ROWS, ("=B2", "=A2")]}, replacements=replacements)
    assert "cell A5 has a formula whose result is not in the file" in error
    rows = [(*ROWS[0], "profile_url"), *((*pair, "=A1") for pair in PAIRS)]
    assert run_followers({"follows": rows}, replacements=replacements) == FOLLOWERS


def test_calculated_formula_is_read_as_its_result(run_followers):
    def write_formulas(sheet):
        sheet.write_formula("A5", "=1+1", None, 2)
        sheet.write_formula("B5", "=1-1", None, 0)

    assert run_followers({"follows": ROWS}, edit=write_formulas) == "cy:2 0:1 bo:1 2:0 al:0"


def test_cell_that_starts_like_a_comment_is_data(run_followers):
    assert run_followers({"follows": [*ROWS, ("# 1 fan", "cy")]}) == "cy:3 bo:1 # 1 fan:0 al:0"


def test_dates_with_and_without_a_time_share_a_column(run_followers):
    times = ["since", datetime(2024, 1, 1), datetime(2024, 1, 2, 10, 30), datetime(2024, 1, 3)]
    rows = [(*row, time) for row, time in zip(ROWS, times, strict=True)]
    assert run_followers({"follows": rows}, "--where", "since>2024-01-02") == "cy:2 al:0 bo:0"
