"""What detection finds in a network: its tables and roles, and the choices that remain open."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise

from circlenet.errors import AmbiguousInputError, DataError, MissingInputError, UsageError
from circlenet.friends.eligibility.table_rules import list_discovered_tables, read_discovered_rule
from circlenet.inputs.formats.signature import is_saved_graph_source
from circlenet.inputs.model.ambiguity import Ambiguity, Resolution, find_ambiguity_message
from circlenet.inputs.model.statuses import check_statuses
from circlenet.inputs.model.table_schemas import NETWORK_TABLES
from circlenet.messages import MessageLog, QueryMessageLog, format_count
from circlenet.tables.context import QueryContext
from circlenet.tables.dataset import Dataset
from circlenet.tables.detected_table import DetectedTable
from circlenet.tables.loader import TableRequest, load_tables
from circlenet.tables.resolution import NamedTable
from circlenet.tables.validation.bad_rows import get_bad_rows
from circlenet.tasks.init.unused_entries import UnusedEntries


@dataclass
class Survey:
    # A line for each table that is read.
    summaries: list[str] = field(default_factory=list)
    # By table, its entry in DATA. Naming these changes no result.
    entry_names: dict[str, str] = field(default_factory=dict)
    # By table, its detected roles as a value of --columns. Giving these changes no result.
    columns: dict[str, str] = field(default_factory=dict)
    # The table of each --where condition that names none, by the condition's column.
    condition_tables: dict[str, str] = field(default_factory=dict)
    # What stops a command, or leaves a role unused. Each reason starts with its table's name.
    ambiguities: list[Ambiguity] = field(default_factory=list)
    # Unused entries of DATA that could be tables. No command needs them.
    proposals: list[Ambiguity] = field(default_factory=list)

    def add_ambiguity(self, subject: str, ambiguity: Ambiguity) -> None:
        ambiguity = ambiguity._replace(reason=f"{subject}: {ambiguity.reason}")
        if ambiguity not in self.ambiguities:
            self.ambiguities.append(ambiguity)

    @contextmanager
    def record_errors(self, subject: str) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.add_ambiguity(subject, _to_ambiguity(error))


def survey_network(dataset: Dataset) -> Survey:
    survey = Survey()
    with dataset.open_query(None, requires_tables=False) as context:
        # The survey tries readings that fail, whose notices would mislead.
        context = replace(context, messages=QueryMessageLog(MessageLog(), buffered=True))
        names = [name for name in NETWORK_TABLES if name in context.tables]
        has_fixed_tables = _has_fixed_tables(dataset, context)
        for name in names:
            table = context.tables[name]
            if is_saved_graph_source(table.snapshot.sources):
                survey.summaries.append("DATA is a saved friend graph.")
                continue
            is_given = name in dataset.sources.entry_names
            if has_fixed_tables and len(table.snapshot.names) == 1 and not is_given:
                survey.entry_names[name] = table.snapshot.names[0]
            for condition in table.options.where:
                if has_fixed_tables and not condition.table:
                    survey.condition_tables[condition.column] = name
            with survey.record_errors(name):
                _survey_table(survey, context, name, has_fixed_tables)
        for table in list_discovered_tables(context):
            _survey_exclusions(survey, context, table)
        survey.proposals += UnusedEntries(dataset, context).propose_tables()
    if not names:
        reason = "No table is named pages, follows, activity or friends"
        survey.ambiguities.append(Ambiguity(reason, hint="Say which is which, with those keys."))
    _drop_contested_settings(survey)
    return survey


def _drop_contested_settings(survey: Survey) -> None:
    """Drop each detected table or role that an alternative would contradict if uncommented."""
    for ambiguity in survey.ambiguities + survey.proposals:
        for _, options in ambiguity.resolutions:
            for option, value in pairwise(options):
                if option == "--ignore":
                    survey.entry_names.pop(value, None)
                    survey.columns.pop(value, None)
                elif option == "--columns":
                    survey.columns.pop(value.partition(".")[0], None)
                elif option == "--activity":  # the other parts must find their own roles
                    survey.columns.pop("activity", None)


def _has_fixed_tables(dataset: Dataset, context: QueryContext) -> bool:
    """Whether each source is the same table in every query, unlike a lone file or a graph."""
    snapshots = {name: table.snapshot for name, table in context.tables.items()}
    for subject in NETWORK_TABLES:
        try:
            with dataset.open_query(subject, requires_tables=False) as other:
                if snapshots != {name: table.snapshot for name, table in other.tables.items()}:
                    return False
        except UsageError:  # an option suits only the queries on other tables
            continue
    return True


def _survey_table(survey: Survey, context: QueryContext, name: str, pins_roles: bool) -> None:
    table = context.require_table(name, ["time"])
    label = survey.entry_names.get(name) if len(table.parts) == 1 else None
    survey.summaries.append(f"{name} is {label or table.source_label}: {table.format_summary()}.")
    id_roles = table.table_schema.id_roles
    ambiguity_count = len(survey.ambiguities)
    for role in table.table_schema.roles:
        try:
            table.require_roles([role])
        except MissingInputError as error:
            is_required = role in id_roles and not table.table_schema.is_event_log
            if is_required or isinstance(error, AmbiguousInputError):
                survey.add_ambiguity(name, _to_ambiguity(error))
    has_clear_roles = len(survey.ambiguities) == ambiguity_count
    if pins_roles and has_clear_roles and (columns := _format_roles(context, table)):
        survey.columns[name] = columns
    roles = [role for role in table.table_schema.roles if role in table.roles]
    if table.table_schema.is_link_table:
        roles = [role for role in roles if role in id_roles]
    if not roles or not (table.table_schema.is_event_log or set(id_roles) <= set(roles)):
        return
    stats = context.reader.parse_table(table, roles, False, context.messages).stats
    if ambiguity := check_statuses(name, stats.status_counts, table.options.all_rows):
        survey.add_ambiguity(name, ambiguity)
    if (bad_rows := get_bad_rows(stats, roles)).count and not table.options.skip_bad_rows:
        count = format_count(bad_rows.count, "bad row")
        resolution = Resolution("such rows can be left out", ("--skip-bad-rows",))
        reason = f"it has {count}, which circlenet check lists"
        survey.add_ambiguity(name, Ambiguity(reason, (resolution,)))
    # This finds what concerns the ids of two tables. An ambiguity of pages is recorded already.
    try:
        load_tables(context, TableRequest({name: roles}, lists_bad_rows=True))
    except DataError as error:
        if not any(
            known.reason.endswith(_to_ambiguity(error).reason) for known in survey.ambiguities
        ):
            raise


def _format_roles(context: QueryContext, table: DetectedTable) -> str | None:
    """The roles that no option gives, as a value of --columns, if that reads `table` alike."""
    schema = table.schema
    if len(table.parts) > 1 or schema.form in ("empty", "lists") or schema.metadata.has_endpoints:
        return None
    given_columns = context.tables[table.name].options.columns
    columns = {
        role: schema.columns.names[schema.columns.roles[role]]
        for role in table.table_schema.roles
        if role in table.roles and role not in given_columns
    }
    if any("," in name or name != name.strip() for name in columns.values()):
        return None
    options = replace(table.options, columns=columns | given_columns)
    try:
        pinned = context.reader.detect_table(
            NamedTable(table.name, table.snapshot, options), ["time"]
        )
    except DataError:
        return None
    if (pinned.schema.columns.roles, pinned.schema.dialect, pinned.schema.row_filter) != (
        schema.columns.roles, schema.dialect, schema.row_filter
    ) or pinned.format_summary() != table.format_summary():  # fmt: skip
        return None
    return ",".join(f"{table.name}.{role}={column}" for role, column in columns.items())


def _survey_exclusions(survey: Survey, context: QueryContext, table: NamedTable) -> None:
    entry = table.snapshot.names[0]
    try:
        if read_discovered_rule(context, table):
            survey.summaries.append(f"{entry} has pairs who are not suggested to each other.")
    except DataError as error:
        ambiguity = _to_ambiguity(error)
        # The options for the table `exclude` apply only to a table that --exclude names.
        resolutions = [
            Resolution(condition, ("--exclude", entry, *options))
            for condition, options in ambiguity.resolutions
        ]
        resolutions.append(Resolution("it does not limit suggestions", ("--ignore", entry)))
        survey.add_ambiguity(entry, Ambiguity(ambiguity.reason, tuple(resolutions)))


def _to_ambiguity(error: DataError) -> Ambiguity:
    """An error that has no options keeps its text, but not the indented preview of its rows."""
    if message := find_ambiguity_message(error):
        return message.ambiguity
    reason, _, details = str(error).partition("\n")
    hints = (line for line in details.splitlines() if not line.startswith(" "))
    return Ambiguity(reason.rstrip("."), hint=" ".join(hints))
