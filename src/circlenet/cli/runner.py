"""Running one command, and mapping its outcome to a message and an exit status."""

import io
import logging
import os
import sys
import warnings
from contextlib import suppress

import click
lazy from click.shell_completion import shell_complete

from circlenet.cli.app import app
from circlenet.cli.console import print_message
from circlenet.cli.process import signals
from circlenet.cli.process.tuning import tune_process
from circlenet.errors import CircleNetError, UsageError, translate_memory_errors
lazy from circlenet.engines.spark.session import stop_session

# Importing a module registers its commands, so this is their order in the help.
from circlenet.cli.commands import start, reports, friends, tools, mapreduce  # isort: skip  # noqa: F401

_COMPLETION_VARIABLE = "_CIRCLENET_COMPLETE"


def run_process(arguments: list[str]) -> int:
    """Call `run_command` in a dedicated process, whose global state it may change."""
    _prepare_streams()
    tune_process()
    # Py4J, the bridge to Spark, would log a traceback for each interrupted or failed call.
    logging.getLogger().addHandler(logging.NullHandler())
    # PySpark warns on every Arrow function, although ours convert nothing to or from pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    try:
        exit_status = run_command(arguments)
    finally:
        if "circlenet.engines.spark.session" in sys.modules:
            stop_session()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    return exit_status


def run_command(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with translate_memory_errors():
            return _invoke_app(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `--help | head`
        return 0
    except click.ClickException as error:
        buffer = io.StringIO()
        error.show(buffer)
        print_message(buffer.getvalue().rstrip("\n"))
        return error.exit_code
    except Exception as error:
        # A library may wrap the KeyboardInterrupt in another exception.
        if signals.received_signal or (message := _format_user_error(error)) is None:
            raise
        print_message(f"Error: {message}")
        return 2 if isinstance(error, UsageError) else 1


def _invoke_app(arguments: list[str]) -> int:
    """Replaces Click's `main`, which prints a blank line on Ctrl-C and treats EOFError as one."""
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        return shell_complete(app, {}, "circlenet", _COMPLETION_VARIABLE, instruction)
    try:
        with app.make_context("circlenet", list(arguments)) as context:
            app.invoke(context)
    except click.exceptions.Exit as exit:  # after --help or --version
        return exit.exit_code
    return 0


def _format_user_error(error: Exception) -> str | None:
    """Return None for an internal error, which should propagate with its traceback."""
    if isinstance(error, CircleNetError):
        return str(error)
    if isinstance(error, OSError):
        prefix = f"{error.filename}: " if error.filename else ""
        return f"{prefix}{error.strerror or error}."
    return None


def _prepare_streams() -> None:
    # The descriptor of a closed standard stream would be reused for the next file opened, which
    # would then receive whatever a library prints.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack some characters
        sys.stdout.reconfigure(errors="replace")
