"""Reading a submission, which is a file or a directory of part files, as lines."""

import ast
import io
import json
import warnings
from collections.abc import Iterator, Sequence

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.directories import has_only_part_files, list_files
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing import streams
from circlenet.outputs.conflicts import require_no_conflict
from circlenet.paths import LocalPath, StoragePath, has_scheme

MAX_SUBMISSION_BYTES = 100 << 20
# Python's parser needs over 100 bytes of memory for each byte of a literal.
_MAX_LITERAL_LENGTH = 4 << 20
_TEXT = pl.col("text")


def read_submission(path: StoragePath) -> pl.DataFrame:
    """The `text` and the `location` of each line."""
    frames = []
    remaining_bytes = MAX_SUBMISSION_BYTES
    for file in _list_submission_files(path):
        with (
            file.open() as raw_stream,
            streams.open_text(raw_stream, str(file), SourceSchema("", "delimited")) as stream,
        ):
            content = stream.read(remaining_bytes + 1)
        remaining_bytes -= len(content)
        if remaining_bytes < 0:
            raise DataError(f"{path} is larger than the limit of {MAX_SUBMISSION_BYTES >> 20} MB.")
        lines, unit = _split_rows(content, str(file))
        prefix = f"{unit} " if file is path else f"{file.name}, {unit} "
        location = pl.lit(prefix) + pl.int_range(1, pl.len() + 1).cast(pl.String)
        frames.append(lines.to_frame("text").with_columns(location=location))
    return pl.concat(frames)


def list_rewrites(lines: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The other ways to read `lines`, which only the answer key can confirm."""
    lines = lines.filter(_TEXT.str.contains(r"[^\s=*-]"))
    # 1,234 may be one number. In CSV it is then quoted, and the other commas separate fields.
    for pattern in (r'("[0-9]+),([0-9]{3})\b', r"([0-9]),([0-9]{3})\b"):
        if lines["text"].str.contains(pattern).any():
            # Matches cannot overlap, so 1,234,567 takes a second pass.
            text = _TEXT.str.replace_all(pattern, "${1}${2}").str.replace_all(pattern, "${1}${2}")
            yield lines.with_columns(text)
            break
    # One line may list all the ids.
    if len(lines) == 1 and not lines["text"].str.contains(r"\p{L}").any():
        yield lines.with_columns(_TEXT.str.extract_all("[0-9]+")).explode("text")
    # A row may be several lines of the form `label: value`, with the same labels in every row.
    labels = lines["text"].str.extract(r"^\s*(\p{L}[^:=0-9]*)[:=]")
    width = labels.n_unique()
    if 1 < width < len(lines) and not labels.has_nulls() and (labels == labels.shift(width)).all():
        rows = lines.group_by(row=pl.int_range(pl.len()) // width, maintain_order=True)
        yield rows.agg(_TEXT.str.join("\t"), pl.col.location.first()).drop("row")


def require_outside_submissions(output: str, submissions: Sequence[str]) -> None:
    """Raise if writing the local path `output` would replace or extend one of `submissions`."""
    if has_scheme(output):
        return
    target = LocalPath.from_string(output).resolve()
    for submission in submissions:
        is_local = submission and not has_scheme(submission)
        if is_local and target.path.is_relative_to(
            LocalPath.from_string(submission).resolve().path
        ):
            require_no_conflict(target, f"it is part of the submission {submission}")


def _list_submission_files(path: StoragePath) -> list[StoragePath]:
    """`path` if it is a file. Otherwise its part files, or all its files if none is named so."""
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    if not path.is_directory():
        return [path]
    # Opening a named pipe would block until something writes to it.
    files = [
        file
        for file in list_files([path])
        if not (isinstance(file, LocalPath) and file.is_stream())
    ]
    if not files:
        raise DataError(f"{path} has no output files.")
    files = [file for file in files if has_only_part_files({file.name: file})] or files
    directories = list(dict.fromkeys(str(file).rpartition("/")[0] for file in files))
    if len(directories) > 1:
        raise DataError(
            f"{path} has outputs in several directories, such as {directories[0]} and"
            f" {directories[1]}. Give the one with the final output."
        )
    return files


def _split_rows(content: bytes, name: str) -> tuple[pl.Series, str]:
    """The text of each row of one file, and the word for a row in messages."""
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return _read_parquet_rows(content, name), "row"
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text or Parquet.") from None
    if "\0" in text:
        raise DataError(f"{name} is not text or Parquet: it holds NUL bytes.")
    if (items := _parse_collection(text.strip())) is not None:
        return pl.Series(items, dtype=pl.String), "item"
    lines = pl.Series([text]).str.replace_all("\r\n?", "\n").str.split("\n").explode()
    if "\\u" in text:
        lines = lines.map_elements(_unescape_json, pl.String)
    return lines, "line"


def _read_parquet_rows(content: bytes, name: str) -> pl.Series:
    try:
        rows = pl.read_parquet(io.BytesIO(content))
        return rows.select(pl.struct(pl.all()).struct.json_encode()).to_series()
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise DataError(f"{name} is a corrupt Parquet file.") from None


def _parse_collection(text: str) -> list[str] | None:
    """The items, if all of `text` is one JSON or Python collection, as from `print(collect())`."""
    if not text.startswith(("[", "{")):
        return None
    parsers = [json.loads] + [ast.literal_eval] * (len(text) <= _MAX_LITERAL_LENGTH)
    for parse in parsers:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as an invalid escape sequence
                value = parse(text)
            return list(map(repr, value.items() if isinstance(value, dict) else value))
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return None


def _unescape_json(line: str) -> str:
    """Decode the `\\uXXXX` escapes that many JSON writers use for all but ASCII."""
    try:
        return repr(json.loads(line))
    except ValueError, RecursionError:
        return line
