"""Writing a project file from a network's arguments and its survey."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from circlenet.errors import UsageError
from circlenet.inputs.discovery.sources import locate_path
from circlenet.inputs.formats.databases.selects import is_select
from circlenet.inputs.model.ambiguity import Ambiguity, Resolution
from circlenet.inputs.model.read_options import ReadKeywords, parse_conditions, parse_text_list
from circlenet.inputs.model.table_schemas import NETWORK_TABLES
from circlenet.messages import format_count
from circlenet.options import DEFAULT_PLAN
from circlenet.outputs.conflicts import find_input_conflict, require_no_conflict
from circlenet.paths import LocalPath, find_passwords, has_scheme, mask_passwords
from circlenet.tables.dataset import Dataset
from circlenet.tasks.init.survey import Survey, survey_network
from circlenet.tasks.init.toml_text import Value, format_comment, format_settings

_INTRODUCTION = (
    "A CircleNet project file. Its keys are the options' names, and the command line wins. Lines"
    " that start with one # are alternatives: remove the # to choose one."
)
_PASSWORD_NOTE = "The password is left out. Put PostgreSQL's in PGPASSWORD or ~/.pgpass."
_COMMAND_TABLE_NOTE = (
    "The options of one command go at the end, in a table with its name, such as [suggest]."
)
# Spark's master and settings are not written, since they may hold credentials in any form.
_ENGINE_DEFAULTS = {"engine": "local", "plan": DEFAULT_PLAN}


def write_project_file(dataset: Dataset, arguments: Mapping[str, Any], path: str) -> None:
    """`arguments` are those of `load`, from which `dataset` was created."""
    file = LocalPath.from_string(path)
    if os.path.lexists(file.path):
        raise UsageError(f"{file} already exists. Edit it, or give -o another name.")
    require_no_conflict(file, find_input_conflict(file, dataset.sources))
    directory = file.parent.resolve().path
    sources = {
        key: [_format_source(dataset, directory, key, item) for item in _to_list(arguments[key])]
        for key in ("data", *NETWORK_TABLES)
        if key in arguments
    }
    survey = survey_network(dataset)
    format_entry = partial(_format_entry, dataset, directory)
    settings = _build_settings(sources, arguments, survey, format_entry)
    ambiguities = [
        _map_entries(ambiguity, format_entry) for ambiguity in survey.ambiguities + survey.proposals
    ]
    notes = [_INTRODUCTION, *survey.summaries]
    given_texts = [str(item) for key in sources for item in _to_list(arguments[key])]
    if any(map(find_passwords, filter(has_scheme, given_texts))):
        notes.append(_PASSWORD_NOTE)
    lines = [line for note in notes for line in format_comment(note)]
    lines += ["", *format_settings(settings, ambiguities), "", *format_comment(_COMMAND_TABLE_NOTE)]
    text = "\n".join([*lines, ""])
    for url in filter(has_scheme, given_texts):  # as the names of its tables have it
        text = text.replace(mask_passwords(url), _remove_passwords(url))
    content = text.encode()
    file.parent.make_directory()
    with file.path.open("xb", buffering=0) as stream:
        try:
            stream.write(content)
        except BaseException:
            file.remove()
            raise
    dataset.messages.log_info(f"Wrote {file}.")
    for proposal in survey.proposals:
        dataset.messages.log_info(f"It has a proposal for {proposal.reason}.")
    if survey.ambiguities:
        count = format_count(len(survey.ambiguities), "open ambiguity", "open ambiguities")
        reasons = "".join(f"\n  {ambiguity.reason}." for ambiguity in survey.ambiguities)
        dataset.messages.log_warning(f"{file} has {count}, for you to settle there:{reasons}")


def _build_settings(
    sources: Mapping[str, list[str]],
    arguments: Mapping[str, Any],
    survey: Survey,
    format_entry: Callable[[str], str],
) -> dict[str, Value]:
    settings: dict[str, Value] = {}
    for key in ("data", *NETWORK_TABLES):
        if key in sources:
            settings[key] = sources[key][0] if len(sources[key]) == 1 else sources[key]
        elif key in survey.entry_names:
            settings[key] = format_entry(survey.entry_names[key])
    for key in ("ignore", *ReadKeywords.__annotations__):
        value = arguments.get(key)
        if key == "id_case" or ReadKeywords.__annotations__.get(key) is bool:
            values = value
        elif isinstance(value, Mapping):
            items = ((name, item) for name, item in value.items() if item is not None)
            values = [
                f"{name}={_format_scalar(item)}".removeprefix("None=") for name, item in items
            ]
        elif isinstance(value, bool):
            values = [_format_scalar(value)]
        else:
            values = parse_text_list(key, value)
        if key == "columns":
            values = [*survey.columns.values(), *(values or ())]
        elif key == "where":
            values = [_qualify_condition(text, survey) for text in values or ()]
        if values:
            settings[key] = values
    for key, default in _ENGINE_DEFAULTS.items():
        if arguments.get(key, default) != default:
            settings[key] = arguments[key]
    return settings


def _to_list(argument: Any) -> list[Any]:
    return list(argument) if isinstance(argument, list | tuple) else [argument]


def _format_scalar(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _qualify_condition(text: str, survey: Survey) -> str:
    """Name the table, so that the commands on other tables accept the condition too."""
    (condition,) = parse_conditions("--where", text)
    table = None if condition.table else survey.condition_tables.get(condition.column)
    return f"{table}.{text.lstrip()}" if table else text


def _format_source(dataset: Dataset, directory: Path, key: str, source: Any) -> str:
    """The argument `source`, as a project file in `directory` must spell it."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else "-"
    path = locate_path(source if isinstance(source, str) else text)
    if has_scheme(path):
        return _remove_passwords(text)
    if key != "data" and (is_select(text) or _is_entry(dataset, key, text)):
        return text
    local_path = LocalPath.from_string(path)
    if text == "-" or local_path.is_stream():
        raise UsageError(
            f"A project file cannot name a pipe or an object in memory as {key}. Give a file."
        )
    if not (local_path.exists() or local_path.glob()):
        return _format_entry(dataset, directory, text)
    return _format_path(local_path, directory)


def _is_entry(dataset: Dataset, key: str, text: str) -> bool:
    """Whether `text` names an entry of a container, which wins over a file of that name."""
    if not dataset.sources.entry_names.get(key):
        return False
    with dataset.open_query(None, requires_tables=False):
        return dataset.find_entry(text) is not None


def _format_entry(dataset: Dataset, directory: Path, name: str) -> str:
    """An entry of DATA. A file in `directory` would win over one of its name in DATA."""
    data_directory = dataset.sources.directory
    if data_directory is None or not (name == "-" or LocalPath(Path(name), directory).glob()):
        return name
    entry = data_directory / name
    return _format_path(entry, directory) if isinstance(entry, LocalPath) else entry.uri


def _format_path(path: LocalPath, directory: Path) -> str:
    if path.given_path.is_absolute() or directory == Path.cwd():
        return str(path)
    return os.path.relpath(path.parent.resolve().path / path.path.name, directory)


def _map_entries(ambiguity: Ambiguity, format_entry: Callable[[str], str]) -> Ambiguity:
    """Apply `format_entry` to the value of each option that names an entry to read."""
    table_options = [f"--{name}" for name in (*NETWORK_TABLES, "exclude", "never")]
    resolutions = []
    for condition, options in ambiguity.resolutions:
        words = (
            format_entry(word) if previous in table_options else word
            for previous, word in zip(("", *options), options, strict=False)
        )
        resolutions.append(Resolution(condition, tuple(words)))
    return ambiguity._replace(resolutions=tuple(resolutions))


def _remove_passwords(url: str) -> str:
    for password in find_passwords(url):
        url = url.replace(f":{password}@", "@")
    base, _, query = url.partition("?")
    parameters = [
        item for item in query.split("&") if item and not re.search("(?i)password=", unquote(item))
    ]
    return f"{base}?{'&'.join(parameters)}" if parameters else base
