"""From a stored study to its result. Nothing here runs a probe or needs the user's files."""

import os
import shlex
from collections.abc import Callable

import optuna

from lossbisect_spaces.knobs import KNOBS
from lossbisect_spaces.model import WORKAROUND, Changes, Space, same, show

from ..explain.cause import Findings
from ..search import procedure
from ..search.probes import Horizons
from ..search.sampler import BisectSampler, Plan, VerdictPruner
from .binding import effective
from .folder import Folder, State
from .result import Cause, Fix, Flakiness, Outcome, Probe, Record, Result, Run, Symptom

_SHARDING = {"zero_stage", "overlap_comm", "offload", "fsdp"}
_KERNELS = {"attention", "torch_compile", "gradient_checkpointing", "tf32", "accumulation_steps"}
_LAST_SUSPECTS = [
    "The data: labels, templates, corrupt samples.",
    "Library versions: try the last combination that worked.",
    "The platform: the driver, the GPU or the operating system.",
]


def open_study(
    folder: Folder, state: State, space: Callable[[], Space], repair: bool
) -> tuple[optuna.Study, BisectSampler, VerdictPruner]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    options = state.options
    horizons = Horizons(options.horizon, options.probe_steps, options.confirm_steps)
    attempts = options.attempts or (2 if options.fails_by else None)  # the user has seen it fail by then
    sampler, pruner = (
        BisectSampler(horizons, attempts, options.alternatives, space, bool(options.good)),
        VerdictPruner(),
    )
    storage = folder.storage(repair)
    if storage.get_all_studies():
        return (
            optuna.load_study(study_name="lossbisect", storage=storage, sampler=sampler, pruner=pruner),
            sampler,
            pruner,
        )
    study = optuna.create_study(
        study_name="lossbisect", storage=storage if repair else None, sampler=sampler, pruner=pruner
    )
    return study, sampler, pruner


def records_of(study: optuna.Study) -> list[Record]:
    trials = study.get_trials(deepcopy=False)
    return [Record.model_validate(t.user_attrs["finished"]["record"]) for t in trials if "finished" in t.user_attrs]


def findings_of(records: list[Record], state: State) -> Findings | None:
    baseline = next((r for r in records if r.role == "baseline" and r.verdict == "unhealthy"), None)
    explain = next((r for r in records if r.role == "explain" and r.verdict == "unhealthy"), None)
    return Findings(baseline, explain, state.setup) if baseline else None


def stored_result(folder: Folder) -> Result:
    """A finished study keeps the answer that it was given, whatever a later version's search would ask."""
    if folder.result_file.exists():
        return folder.result()
    from ..report.redact import without_secrets

    state = folder.state()
    study, sampler, _ = open_study(folder, state, lambda: state.space or Space([]), repair=False)
    plan = sampler.plan(study)
    done = plan.done and (state.space is not None or not plan.baseline.failures)
    return without_secrets(conclude(state, records_of(study), plan, None if done else "The study is not finished."), [])


def conclude(state: State, records: list[Record], plan: Plan | None, stopped: str | None) -> Result:
    """`stopped` says why the search did not run to its end."""
    by_key = {record.key: record for record in records if not record.retry}
    shown = [
        record for record in sorted(records, key=lambda record: record.number) if record.retry in (None, "wording")
    ]
    findings = findings_of(records, state)
    baseline = findings.baseline if findings else next((r for r in reversed(shown) if r.role == "baseline"), None)
    fixes = [_fix(fix, by_key[fix.evidence.key], state) for fix in plan.fixes] if plan else []
    outcome, message = _outcome(state, shown, baseline, fixes, stopped)
    result = Result(
        outcome=outcome,
        message=message,
        finished=stopped is None,
        fixes=fixes,
        probes=[Probe.model_validate(record.model_dump()) for record in shown],
        warnings=state.warnings,
        notes=state.notes,
        run=_run(state, baseline),
        seconds=round(state.seconds, 1),
        seconds_to_fix=min((by_key[fix.evidence.key].finished_at for fix in plan.fixes if fix.confirmed), default=None)
        if plan
        else None,
        private=state.private,
    )
    if findings and plan:
        result.symptom = _symptom(findings.baseline, state)
        result.cause = _cause(findings.cause, result)
        _add_ruled_out(result, shown, state)
        failures, runs = len(plan.baseline.failures), plan.baseline.decided
        if runs > 2 and not plan.baseline.steady:
            luck = (1 - failures / (runs + 1)) ** fixes[0].runs if fixes else None
            result.flakiness = Flakiness(failures=failures, runs=runs, chance_of_luck=luck)
    return result


def _outcome(
    state: State, shown: list[Record], baseline: Record | None, fixes: list[Fix], stopped: str | None
) -> tuple[Outcome, str]:
    if fixes and fixes[0].confirmed:
        return "fixed", ""
    if stopped or baseline is None:
        return "inconclusive", stopped or "No probe has finished."
    if baseline.verdict == "unknown":
        return "inconclusive", f"The command as given gave no verdict: {baseline.detail}."
    if baseline.verdict == "healthy":
        runs = sum(record.role == "baseline" for record in shown)
        seen = f"{baseline.steps} steps" + (f", in each of {runs} runs" if runs > 1 else "")
        save = "Its save is sound." if baseline.saves else "No save was seen."
        if baseline.ended:
            return (
                "healthy",
                f"It did not fail in the whole run ({seen}). {save} If it fails only sometimes, give --attempts 5.",
            )
        return "healthy", f"It did not fail in {seen}. {save} To look further, give --fails-by STEP or --log FILE."
    searched = [record for record in shown if record.changes]
    if searched and all(record.verdict == "unknown" for record in searched):
        return "inconclusive", "No probe of a change gave a verdict."
    if not searched:
        return "no_fix", "None of the chosen knobs applies to this run."
    return (
        "no_fix",
        (
            "No setting that could be tested here fixes it. --try NAME=V1,V2 adds a setting, "
            "and --good FILE a run that works."
        ),
    )


def _fix(fix: procedure.Fix, record: Record, state: State) -> Fix:
    before = effective(state.setup)
    moved = {
        k: v
        for k, v in record.effective.items()
        if k not in fix.changes and not same(v, before.get(k)) and None not in (v, before.get(k))
    }
    effects = [
        f"{name} {before[name]} -> {value}" for name, value in moved.items() if fix.changes.keys() <= KNOBS.keys()
    ]
    effects += [f"{record.skips} updates were skipped"] if record.skips else []
    tier = max(remedy.tier for remedy in fix.remedies)
    return Fix(
        changes=fix.changes,
        confirmed=fix.confirmed,
        probe=record.number,
        steps=record.steps,
        whole_run=record.ended,
        runs=fix.passes,
        tier=int(tier),
        workaround=tier == WORKAROUND,
        learning_shown=record.learning_shown and not record.replay,
        save_checked=bool(record.saves),
        wording=record.wording,
        side_effects=effects,
        edge=fix.edge,
        peak_memory=record.peak_memory,
        step_seconds=record.step_seconds,
    )


def _symptom(baseline: Record, state: State) -> Symptom:
    assert baseline.kind is not None
    return Symptom(
        kind=baseline.kind,
        step=baseline.onset,
        detail=baseline.detail,
        ranks=baseline.ranks if state.setup["world"] > 1 else [],
        logged=baseline.logged if baseline.kind != "bad_checkpoint" else [],
        log_hides_nan=baseline.kind == "nan" and bool(state.setup.get("log_hides_nan")),
    )


def _cause(cause: Cause, result: Result) -> Cause:
    """What the fix, or the lack of one, adds to the measurements."""
    knobs = set(result.fixes[0].changes) if result.outcome == "fixed" else set()
    if knobs and result.fixes[0].tier == 1 and knobs & (_SHARDING | _KERNELS) and cause.category == "unknown":
        cause.category = "library bug"
        cause.suspected.append(
            "The fix should not change the mathematics, so the code behind that setting may be at fault."
        )
    elif knobs and cause.category == "unknown":
        cause.category = "configuration"
    if result.outcome == "no_fix" and cause.category == "data":
        result.message = "No setting fixes it. Repair or drop the sample named below."
    elif result.outcome == "no_fix":
        cause.suspected += _LAST_SUSPECTS
    return cause


def _add_ruled_out(result: Result, shown: list[Record], state: State) -> None:
    assert result.symptom is not None
    onset, worked = result.symptom.step or 0, [fix.changes for fix in result.fixes]
    failed: list[Changes] = []
    for record in (r for r in shown if r.changes and r.changes not in worked):
        later = record.onset is not None and not record.replay and record.onset > 1.3 * onset + 2
        same_batch = record.effective.get("effective_batch") == state.setup["samples_per_step"]
        if record.verdict == "unhealthy" and later and same_batch:
            result.only_delayed.append((record.changes, record.onset or 0))
        elif record.verdict == "unhealthy":
            failed.append(record.changes)
        elif record.verdict == "unknown" and not record.retry and (len(record.changes) <= 2 or record.ineffective):
            result.not_tested.append(
                (
                    show({k: v for k, v in record.changes.items() if k in (record.ineffective or record.changes)}),
                    record.detail,
                )
            )
    result.not_helped = [changes for n, changes in enumerate(failed) if changes not in failed[:n]]
    result.not_tested += [(entry.knob, entry.reason) for entry in (state.space.left_out if state.space else [])]


def _run(state: State, baseline: Record | None) -> Run:
    run = Run(command=shlex.join(state.command), folder=state.cwd, files=state.files, environment=state.environment)
    run.launch = shlex.join(state.launch) if state.launch != state.command[-len(state.launch) :] else ""
    if state.setup:
        run.settings, run.summary = effective(state.setup), summary(state)
    if baseline:
        run.peak_memory, run.step_seconds = baseline.peak_memory, baseline.step_seconds
    return run


def summary(state: State) -> str:
    setup, used = state.setup, state.setup["effective"]
    libraries = setup["environment"]["libraries"]
    loop = (
        f"{setup['trainer']}, transformers {libraries.get('transformers')}"
        if "trainer" in setup
        else f"plain loop, torch {libraries.get('torch')}"
    )
    sharding = (
        f", DeepSpeed ZeRO-{used['zero_stage']}"
        if used["zero_stage"] != "off"
        else ", FSDP" * (used.get("fsdp") == "on")
    )
    count = setup["modules"][0][2]
    size = next(
        (f"{count / unit:.3g}{letter}" for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= unit),
        str(count),
    )
    weights = f"{size} trainable {setup['trainable_dtype']} weights"
    weights += f" on {used['weight_dtype']}" if used["weight_dtype"] != setup["trainable_dtype"] else ""
    autocast = f", {used['mixed_precision']} mixed precision" if used["mixed_precision"] != "no" else ""
    resumed = f"; resumes from {os.path.basename(setup['resumed_from'])}" if "resumed_from" in setup else ""
    return (
        f"{loop}{sharding}, {setup['world']} process{'es' * (setup['world'] > 1)} on {setup['device']}; "
        f"{weights}{autocast}{resumed}"
    )
