"""The `circlenet` command, and the decorator that adds a subcommand to it."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import click

from circlenet import __version__
from circlenet.cli import project

type CommandFunction = Callable[..., None]

# A key of `Context.meta`. If it is set, the project file supplies DATA.
_OMITS_DATA = "circlenet.omits_data"


class SharedOption(click.Option):
    """An option that the help lists under a `heading`, after the command's specific options."""

    def __init__(self, *names: Any, heading: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class Subcommand(click.Command):
    heading: str
    # False for `init`, which writes that file.
    reads_project_file = True

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        values, _, occurrences = self.make_parser(context).parse_args(list(arguments))
        if context.resilient_parsing or self.get_help_option(context) in occurrences:
            return super().parse_args(context, arguments)
        self._reject_repeated_options(context, occurrences)
        path, has_data = None, True
        if self.reads_project_file and any(option.name == "config" for option in self.params):
            path, has_data = project.find_project_file(self.params, values)
        if path is None:
            return super().parse_args(context, arguments)
        settings = project.read_settings(path, self.name or "")
        context.meta[_OMITS_DATA] = not has_data
        required_names = {option.name for option in self.params if option.required}
        context.default_map = {name: settings[name] for name in settings.keys() & required_names}
        remaining_arguments = super().parse_args(context, arguments)
        project.apply_settings(context, settings)
        context.params["config"] = path
        return remaining_arguments

    def get_params(self, context: click.Context) -> list[click.Parameter]:
        omits_data = context.meta.get(_OMITS_DATA)
        parameters = super().get_params(context)
        return [option for option in parameters if not (omits_data and option.name == "data")]

    def _reject_repeated_options(
        self, context: click.Context, occurrences: list[click.Parameter]
    ) -> None:
        """Click would keep only the last value of a single-value option."""
        for option, count in Counter(occurrences).items():
            is_single_valued = isinstance(option, click.Option) and not (
                option.multiple or option.is_flag
            )
            if is_single_valued and count > 1:
                context.fail(
                    f"{'/'.join(option.opts)} is given more than once, but is not repeatable."
                    " Give it once."
                )

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        _write_sections(
            formatter,
            (
                (getattr(option, "heading", "Options"), record)
                for option in self.get_params(context)
                if isinstance(option, click.Option) and (record := option.get_help_record(context))
            ),
        )


class _SectionedGroup(click.Group):
    """A group whose help lists each subcommand under its heading."""

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        _write_sections(
            formatter,
            (
                (command.heading, (name, command.help or ""))
                for name, command in self.commands.items()
                if isinstance(command, Subcommand)
            ),
        )


@click.group(
    "circlenet",
    cls=_SectionedGroup,
    context_settings={
        "help_option_names": ["--help", "-h"],
        "show_default": True,
        "max_content_width": 100,
    },
    epilog="Start with: circlenet demo",
)
@click.version_option(__version__, message="circlenet %(version)s", help="Show the version.")
def app() -> None:
    """Fast answers about a social network, on a laptop or on Apache Spark."""


def register_command(heading: str, example: str) -> Callable[[CommandFunction], Subcommand]:
    """Add a subcommand, listed under `heading`. The first word of `example` is its name."""

    def register(function: CommandFunction) -> Subcommand:
        name = example.split()[0]
        subcommand = click.command(name, Subcommand, epilog=f"Example: circlenet {example}")(
            function
        )
        subcommand.heading = heading
        app.add_command(subcommand)
        return subcommand

    return register


def _write_sections(
    formatter: click.HelpFormatter, rows: Iterable[tuple[str, tuple[str, str]]]
) -> None:
    sections: dict[str, list[tuple[str, str]]] = {"Options": []}
    for heading, row in rows:
        sections.setdefault(heading, []).append(row)
    for heading, section_rows in sections.items():
        if section_rows:
            with formatter.section(heading):
                formatter.write_dl(section_rows)
