"""Decorators that turn DATA and the shared options into a loaded network for a command."""

import inspect
from functools import wraps
from typing import Any

from circlenet.cli import options
from circlenet.cli.app import CommandFunction
from circlenet.cli.console import ConsoleMessageLog, print_message, print_result
from circlenet.cli.process import tuning
from circlenet.errors import UsageError
from circlenet.options import Format
lazy from circlenet.api.load import create_network, load, log_project_file
lazy from circlenet.api.network import Network
lazy from circlenet.cli.process.memory_guard import install_memory_guard
lazy from circlenet.inputs.model.read_options import ReadKeywords


def pass_network(function: CommandFunction) -> CommandFunction:
    """Add the options of `load`, and pass the loaded network as the first argument."""

    @options.load_options
    @options.quiet
    @wraps(function)
    def wrapper(quiet: bool, **arguments: Any) -> None:
        load_parameters = {*inspect.signature(load).parameters, *ReadKeywords.__annotations__}
        load_arguments = {name: arguments.pop(name) for name in load_parameters & arguments.keys()}
        with ConsoleMessageLog(quiet) as messages:
            # Its settings are among the arguments already.
            if config := load_arguments.pop("config"):
                log_project_file(messages, config)
            with create_network({**load_arguments, "once": True, "notices": messages}) as network:
                if tuning.owns_process and load_arguments["engine"] == "local":
                    install_memory_guard(network.close)
                function(network, **arguments)

    return wrapper


def pass_writing_network(function: CommandFunction) -> CommandFunction:
    """Like `pass_network`, with a network that writes each result to `--output` or to stdout."""

    @pass_network
    @options.output_options
    @wraps(function)
    def wrapper(
        network: Network[Any],
        output: str | None,
        format: Format | None,
        raw: bool,
        table: str | None,
        allow_empty: bool,
        explain: bool,
        **arguments: Any,
    ) -> None:
        if output is None or output == "-":
            if table is not None or allow_empty:
                raise UsageError("To write to a database, give both -o DATABASE and --table NAME.")
            writing_network = network.with_result_handler(
                lambda result: print_result(result, format, raw, network.notices)
            )
        else:
            writing_network = network.to(output, format, raw, table=table, allow_empty=allow_empty)
        if explain:
            writing_network = writing_network.explain(print_message)
        function(writing_network, **arguments)

    return wrapper
