"""Parsing a command line together with the project file that supplies what it omits."""

import glob
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import click

from circlenet.options import PROJECT_FILE_NAME
lazy from circlenet.api.load import open_project
lazy from circlenet.api.project import merge_settings
lazy from circlenet.inputs.formats.directories import list_entries
lazy from circlenet.inputs.formats.table_names import find_tables
lazy from circlenet.inputs.model.read_options import ReadKeywords
lazy from circlenet.inputs.model.table_schemas import NETWORK_TABLES, TABLE_SCHEMAS
lazy from circlenet.outputs.destinations import is_database
lazy from circlenet.paths import LocalPath


def find_project_file(
    parameters: list[click.Parameter], values: Mapping[str, Any]
) -> tuple[str | None, bool]:
    """The project file to read, if any, and whether the command line has DATA.

    `values` are the parser's, which takes the first of the positional arguments for DATA.
    """
    config = values.get("config")
    path = config if isinstance(config, str) else PROJECT_FILE_NAME
    if not (isinstance(config, str) or os.path.lexists(path)):
        return None, True
    has_data = _has_data(parameters, values)
    return (path if isinstance(config, str) or not has_data else None), has_data


def read_settings(path: str, command: str) -> dict[str, Any]:
    return open_project(path).get_settings(command.replace("-", "_"))


def apply_settings(context: click.Context, settings: Mapping[str, Any]) -> None:
    """Set the parameters of `context` that `settings` has. The command line wins."""
    names = {parameter.name for parameter in context.command.params}
    explicit = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) == click.ParameterSource.COMMANDLINE
    }
    names -= _list_overridden_output_keys(explicit)
    settings = {name: value for name, value in settings.items() if name in names}
    context.params.setdefault("data", None)
    context.params |= merge_settings(_drop_unused_options(settings, explicit), explicit)


def _has_data(parameters: list[click.Parameter], values: Mapping[str, Any]) -> bool:
    """Whether the argument in the position of DATA is that, or else the argument after it."""
    if not isinstance(data := values.get("data"), str):
        return False
    arguments = [parameter for parameter in parameters if isinstance(parameter, click.Argument)]
    later_arguments = arguments[[argument.name for argument in arguments].index("data") + 1 :]
    for argument in later_arguments:
        value = values.get(argument.name or "")
        if argument.nargs == 1 and isinstance(value, str):
            continue
        if argument.nargs == 1 or (argument.metavar or "").startswith("["):
            return is_source(data)  # the other is a name, as in person ID and compare [REPORT]...
        # The others are paths too, and there is at least one, as in grade SUBMISSION...
        return isinstance(value, tuple) and bool(value) and _has_tables(data)
    return True


def _has_tables(text: str) -> bool:
    """Whether `text` is a database, or a directory with a table that is found by its name."""
    if os.path.isdir(text):
        return bool(find_tables(list_entries(LocalPath.from_string(text))))
    return is_database(text)


def is_source(text: str) -> bool:
    """Whether `text` is standard input, a URL, an existing path or a glob with matches."""
    return text == "-" or ":/" in text or os.path.exists(text) or any(glob.iglob(text))


def _list_overridden_output_keys(explicit: Mapping[str, Any]) -> set[str]:
    """The keys that describe the project file's output, if the command line chooses another."""
    if "output" in explicit:
        keeps_table = "table" in explicit or is_database(explicit["output"])
        return {"format"} if keeps_table else {"format", "table", "allow_empty"}
    return {"format"} if "table" in explicit else set()


def _drop_unused_options(settings: dict[str, Any], explicit: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what is for a table that this command is not given, such as exclude.a=blocker."""
    absent_tables = TABLE_SCHEMAS.keys() - {*NETWORK_TABLES, *settings, *explicit}

    def is_for_present_table(delimiter: str, text: str) -> bool:
        return text.partition(delimiter)[0].strip() not in absent_tables

    for name in settings.keys() & ReadKeywords.__annotations__.keys():
        value = settings[name]
        is_used = partial(is_for_present_table, "." if name in ("where", "columns") else "=")
        if isinstance(value, dict):
            settings[name] = {key: value[key] for key in filter(is_used, value)}
        elif isinstance(value, list):
            settings[name] = list(filter(is_used, value))
        elif isinstance(value, str) and not is_used(value):
            del settings[name]
    return settings
