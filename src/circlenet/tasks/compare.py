"""`compare`: each report under both plans, with its cost."""

import time
from collections.abc import Sequence

import polars as pl

from circlenet.errors import CircleNetError, MissingInputError
from circlenet.options import PlanName
from circlenet.reports.registry import CLASSIC_REPORTS, REPORTS, list_report_roles
from circlenet.tables.context import PLAN_SCOPE_NOTICE, Batch, QueryContext


def compare_plans(context: QueryContext, names: Sequence[str]) -> pl.DataFrame:
    if len(names) != 1:
        context = context.start_batch(Batch(prefetch_roles=list_report_roles()))
    measurements = []
    for name in names or CLASSIC_REPORTS:
        try:
            # This run parses the tables and warms up the engine, so no measurement includes that.
            expected, _ = _measure_report(context, name, "optimized")
        except MissingInputError as error:
            if names:
                raise
            context.messages.log_info(f"Left out {name}. {error.summary}")
            continue
        for plan in ("simple", "optimized"):
            rows, cost = _measure_report(context, name, plan)
            if not rows.equals(expected):
                raise CircleNetError(
                    f"The plans return different rows for {name}. Please report this bug."
                )
            measurements.append({"report": name, "plan": plan, "rows": len(rows), **cost})
    if not measurements:
        raise MissingInputError("No report can be made from this input.")
    context.messages.log_info(
        "Both plans gave the same rows. Times leave out the reading of the tables."
    )
    context.messages.log_info(PLAN_SCOPE_NOTICE)
    return pl.DataFrame(measurements)


def _measure_report(
    context: QueryContext, name: str, plan: PlanName
) -> tuple[pl.DataFrame, dict[str, float]]:
    """The rows of the report `name` under `plan`, and its duration and shuffle metrics."""
    engine = context.engine
    results = []

    def run_report() -> None:
        start_time = time.perf_counter()
        rows = engine.collect(REPORTS[name].run(context.start_trial(plan)))
        results.append((rows, time.perf_counter() - start_time))

    engine.release_intermediates()  # or Spark would reuse what an earlier run persisted
    shuffle_metrics = engine.measure_shuffle(run_report)
    rows, seconds = results[0]
    return rows, {"seconds": round(seconds, 3), **shuffle_metrics}
