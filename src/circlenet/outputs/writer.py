"""Writing a query result to a stream, a file, or a directory of part files."""

from functools import partial
from typing import BinaryIO, get_args

from circlenet.engines.base import DistributedResult, QueryResult
from circlenet.errors import UsageError, require_choice
from circlenet.messages import MessageLog, format_count
from circlenet.options import Format
from circlenet.outputs import formats
from circlenet.outputs.staging import Staging
from circlenet.paths import StoragePath, mask_passwords
lazy from circlenet.outputs.terminal import format_table_lines

_EXTENSION_ALIASES = {"ndjson": "jsonl", "pq": "parquet", "tab": "tsv", "txt": "csv", "": "csv"}


def resolve_format(path: str, explicit_format: Format | None) -> str:
    """`explicit_format` if it is set, or else the format that the extension of `path` implies."""
    if explicit_format is not None:
        require_choice("--format", explicit_format, get_args(Format))
        return explicit_format
    if (format := infer_format(path)) is None:
        raise UsageError(
            f"The format of {mask_passwords(path)} cannot be inferred from its name. End it with"
            " .csv, .tsv, .json, .jsonl or .parquet, or give --format."
        )
    return format


def infer_format(path: str) -> str | None:
    name = path.rstrip("/\\").rpartition("/")[2]
    extension = name.rpartition(".")[2].lower() if "." in name else ""
    format = _EXTENSION_ALIASES.get(extension, extension)
    return format if format in get_args(Format) else None


def write_stream(
    result: QueryResult, stream: BinaryIO, format: str, raw: bool, messages: MessageLog
) -> None:
    if format == "table":
        stream.writelines(format_table_lines(result.iterate_blocks()))
        return
    escape_counts: list[float] = []
    formats.write_blocks(result.iterate_blocks(), stream, format, raw, escape_counts.append)
    _log_escaped_formulas(messages, int(sum(escape_counts)))


def save_file(
    result: QueryResult,
    staging: Staging,
    target: StoragePath,
    format: str,
    raw: bool,
    messages: MessageLog,
    *,
    overwrite: bool = False,
) -> None:
    """Pass `overwrite` only if the user named `target`. It then replaces a file of any origin."""
    create_file = staging.create_file if overwrite else staging.create_owned_file
    with create_file(target) as stream:
        write_stream(result, stream, format, raw, messages)


def save_parts(
    result: QueryResult,
    staging: Staging,
    target: StoragePath,
    format: str,
    raw: bool,
    messages: MessageLog,
) -> None:
    """Write part-00000 and so on. Reading the files in name order gives the rows in order."""
    if format == "table":
        raise UsageError("A directory of parts cannot be in the table format.")
    directory = staging.create_directory(target)
    if not isinstance(result, DistributedResult):
        directory.make_directory()
        with (directory / f"part-00000.{format}").create() as stream:
            write_stream(result, stream, format, raw, messages)
        (directory / "_SUCCESS").create().close()
        return
    if format == "parquet":
        result.write_parquet(directory)
    else:
        encode = partial(formats.encode_blocks, format, raw)
        _log_escaped_formulas(messages, result.write_text(directory, format, encode))


def _log_escaped_formulas(messages: MessageLog, count: int) -> None:
    if count:
        messages.log_info(
            f"Put ' before {format_count(count, 'value')} that a spreadsheet would run as a"
            " formula. --raw turns this off."
        )
