"""One study in progress. It never blocks on a probe: the scheduler asks what it wants, starts it, and ticks it."""

import contextlib
import dataclasses
import errno
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from optuna import Trial
from optuna.trial import TrialState

from lossbisect_runners import launchers
from lossbisect_runners.base import Launch, LaunchError, Runner
from lossbisect_runners.local import LocalRunner
from lossbisect_runners.slurm import SlurmOptions, SlurmRunner
from lossbisect_spaces.model import Space

from ..report import publish
from ..report.redact import secret_values, without_secrets
from ..search.probes import Request
from ..search.sampler import Plan
from ..wording import handover
from ..wording.edit import Edit
from ..wording.ways import Ways
from . import binding, identity, space, status
from .conclude import conclude, findings_of, open_study, records_of
from .folder import Folder, State, claim, lock, write
from .order import Order
from .probing import RunningProbe
from .result import Record, Result, Retry, Wording
from .target import Target

_LOST_RETRIES = 3
_LEAST_DISK = 20 << 20
_TRIAL_STATES = {"healthy": TrialState.COMPLETE, "unhealthy": TrialState.PRUNED, "unknown": TrialState.FAIL}


class Bisection:
    def __init__(
        self, order: Order, slurm: SlurmOptions | None, on_probe: Callable[["Bisection", Record], None]
    ) -> None:
        self.order, self.folder, self._slurm, self._on_probe = order, Folder(order.out), slurm, on_probe
        self.state = State(
            command=order.command,
            cwd=order.cwd,
            options=order.options,
            jobs_file=order.jobs_file,
            settings=order.settings,
        )
        self.result: Result | None = None
        self.is_open = False
        self.records: list[Record] = []
        self.running: dict[int, tuple[RunningProbe, Trial, list[str]]] = {}
        self.slot_seconds = 0.0
        self._cleanup = contextlib.ExitStack()
        self._plan: Plan | None = None
        self._next: Request | None = None
        self._ways: Ways | None = None
        self._ticked = self._shown = time.monotonic()

    def open(self) -> None:
        """Until the folder is known to hold this very experiment, an error leaves it untouched."""
        order, folder = self.order, self.folder
        given = Launch(order.command, {**os.environ, **order.env}, order.cwd)
        claim(folder.path, folder.state_file.name)
        self._cleanup.callback(lock(folder.path).release)
        now = identity.of_command(given, order.options, order.env)
        stored = folder.state() if folder.state_file.exists() else None
        if stored and stored.has_verdict:
            if stored.space is None:  # the search has not begun, so what it covers may still change
                stored.identity |= {name: value for name, value in now.items() if name.startswith("--")}
            versions = {name: value for name, value in stored.identity.items() if name.startswith("the version")}
            identity.compare(stored.identity, versions | now, folder.path)
            self.state = stored.model_copy(update={"options": order.options, "settings": order.settings})
        else:  # no probe has given a verdict, so there is nothing to keep
            for leftover in (folder.probes, folder.script):
                shutil.rmtree(leftover, ignore_errors=True)
            folder.journal.unlink(missing_ok=True)
            self.state.identity, self.state.private = now, identity.private_names()
            folder.save(self.state)
            self.is_open = True
        temporary = self._cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="lossbisect-", ignore_cleanup_errors=True)
        )
        self.target = self._cleanup.enter_context(contextlib.closing(Target(given, folder, self.state, temporary)))
        if self.state.setup:
            identity.compare(self.state.identity, now | identity.of_libraries(self.target.launch), folder.path)
            self.target.close()
        self.is_open = True
        writable = [os.path.realpath(os.path.join(order.cwd, path)) for path in order.options.writable]
        self._runner: Runner = (
            SlurmRunner(self._slurm, writable, order.gpus)
            if self._slurm
            else LocalRunner(folder.warm, temporary, writable)
        )
        self._cleanup.callback(self._runner.close)
        folder.probes.mkdir(exist_ok=True)
        self._study, self._sampler, self._pruner = open_study(folder, self.state, self._space, repair=True)
        for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):  # their driver died
            self._study.tell(trial.number, state=TrialState.FAIL)
            folder.clear_scratch(trial.number)
        self.records = records_of(self._study)
        self._ticked = time.monotonic()
        self._replan()

    @property
    def probes_used(self) -> int:
        return sum(record.retry in (None, "wording") for record in self.records) + len(self.running)

    @property
    def gpus_needed(self) -> int | None:
        """Once the baseline has shown that a single process keeps to one GPU, the others are spare."""
        one_is_enough = self.state.setup.get("world") == 1 and self.state.setup["gpus_used"] <= 1
        return self.order.gpus or (1 if one_is_enough else launchers.gpus_needed(self.target.launch))

    def wants(self) -> bool:
        return self.result is None and self._next is not None and self.probes_used < self.state.options.max_probes

    def _space(self) -> Space:
        if self.state.space is None:
            findings = findings_of(self.records, self.state)
            assert findings is not None
            settings = self.target.settings()
            self.state.space = space.build(findings.evidence(), settings, self.state.options, self.state.cwd)
            self.folder.save(self.state)
        return self.state.space

    def _replan(self) -> None:
        self._plan = self._sampler.plan(self._study)
        self._next = self._sampler.plan(self._study, look_ahead=True).request if self.running else self._plan.request
        if self._plan.done:
            self.finish(None)
        elif not self.running and self.probes_used >= self.state.options.max_probes:
            self.finish(
                f"The budget of {self.state.options.max_probes} probes is spent. Resume with a larger --max-probes."
            )
        else:
            self._store(conclude(self.state, self.records, self._plan, "The study is not finished."))

    def _bind(self, request: Request) -> binding.Binding:
        if not request.changes:
            return binding.Binding(Edit(), {}, frozenset())
        self._ways = self._ways or Ways(self.target.settings())
        return binding.bind(request, self._ways, self.state.setup, self.records)

    def start(self, slots: list[str], gpus: bool, threads: int | None) -> None:
        request = self._next
        assert request is not None
        if shutil.disk_usage(self.folder.path).free < _LEAST_DISK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        trial = self._sampler.ask(self._study, request)
        probe = RunningProbe(
            trial.number, self.folder.probe(trial.number), request, self._bind(request), self.state, list(self.records)
        )
        warm = not self.state.options.cold and not any(record.retry == "cold" for record in self.records)
        if threads:  # probes that each took every core would all crawl
            self.target.launch.env.setdefault("OMP_NUM_THREADS", str(threads))
        probe.start(self._runner, self.target, slots if gpus else [], warm, local=self._slurm is None)
        self.running[trial.number] = (probe, trial, slots)
        self._pruner.judges[trial.number] = probe.is_clear
        self._next = self._sampler.plan(self._study, look_ahead=True).request

    def tick(self) -> None:
        now = time.monotonic()
        elapsed, self._ticked = now - self._ticked, now
        self.state.seconds += elapsed if self.running else 0
        self.slot_seconds += elapsed * sum(len(slots) for _, _, slots in self.running.values())
        for number in list(self.running):
            if number in self.running and self.running[number][1].should_prune():
                self._collect(number)
        if self.result is None and self.state.seconds > self.state.options.budget:
            self.finish("The time budget is spent. Resume with a larger --budget.")
        elif self.result is None and now - self._shown > 2:
            self._shown = now
            status.write_running(self.folder, self.probes_used, [probe for probe, _, _ in self.running.values()])

    def _collect(self, number: int) -> None:
        probe, trial, _ = self.running.pop(number)
        probe.stop()
        record = probe.record()
        record.finished_at = round(self.state.seconds, 2)
        if probe.watcher.setup and not self.state.setup and not probe.watcher.cold_needed:
            self.state.setup = probe.watcher.setup
            self.state.identity |= identity.of_libraries(self.target.launch)
            self.target.trained()
        record.retry = self._reason_to_retry(probe, record)
        if record.changes and record.verdict == "healthy":
            record.wording = self._word(probe.request, private=False)
        self.state.has_verdict |= record.verdict != "unknown"
        self.folder.clear_scratch(number)
        self.folder.save(self.state)
        # One attribute, written last: a probe is either finished whole or run again.
        outcome = None if record.retry else dataclasses.asdict(probe.outcome(record))
        trial.set_user_attr("finished", {"record": record.model_dump(), "outcome": outcome})
        state = _TRIAL_STATES[record.verdict]
        self._study.tell(trial, len(record.changes) if state == TrialState.COMPLETE else None, state)
        self.records.append(record)
        self._on_probe(self, record)
        if not self.state.setup and not record.retry:
            raise LaunchError(_never_trained(record, probe.folder / "log.txt", self.target.skipped))
        if record.role == "baseline" and record.verdict == "unhealthy":
            space.check_tries(self.state.options, self.target.settings())
        self._replan()

    def _word(self, request: Request, private: bool) -> Wording | None:
        """The edit that a final probe runs. An answer that stays unconfirmed gets the one that it would run."""
        bound = self._bind(dataclasses.replace(request, final=True))
        return handover.word(bound.edit, self.target.given, self.target.launch, private) if bound.as_written else None

    def _to_hand_over(self, result: Result) -> Wording | None:
        return self._word(self._plan.fixes[0].evidence, private=True) if self._plan and result.fixes else None

    def _reason_to_retry(self, probe: RunningProbe, record: Record) -> Retry | None:
        if record.verdict != "unknown":
            return None
        if probe.lost:
            return "lost" if sum(r.key == record.key for r in self.records) < _LOST_RETRIES else None
        prepares = record.detail == "never trained" and not self.state.setup and not probe.watcher.meant_to_train
        if prepares and self.target.go_on(probe.folder):
            return "prepared"
        # A baseline that fails to start may be the fork's fault, so it gets one cold start.
        broke = record.detail.startswith(("crashed", "exited"))
        if probe.watcher.cold_needed or (record.warm and broke and not self.state.setup):
            return "cold"
        if broke and record.role == "confirm" and not record.steps:
            record.ineffective = list(record.changes)  # it ran as an override, so the wording is at fault
        return "wording" if record.ineffective and probe.binding.spare.issuperset(record.ineffective) else None

    def _store(self, result: Result) -> Result:
        result = without_secrets(result, secret_values({**os.environ, **self.order.env}))
        write(self.folder.result_file, result.model_dump_json(indent=1))
        status.write_result(self.folder, result)
        return result

    def _stop_probes(self) -> None:
        while self.running:
            number, (probe, trial, _) = self.running.popitem()
            probe.stop()
            self.folder.clear_scratch(number)
            self._study.tell(trial, state=TrialState.FAIL)

    def finish(self, stopped: str | None, error: str | None = None) -> None:
        """Write the best answer so far, and give everything back."""
        try:
            self._stop_probes()
            result = conclude(self.state, self.records, self._plan, error or stopped)
            if error:
                result.outcome, result.error, result.message, result.fixes = "inconclusive", error, "", []
            self.result = result
            if self.is_open:
                self.folder.save(self.state)
                self.result = self._store(result)
                publish.write_fix(self.folder, result, self._to_hand_over(result), self.order.env)
                publish.write_reports(self.folder, self.result)
        finally:
            self.close()

    def close(self) -> None:
        self.running.clear()
        self._cleanup.close()


def _never_trained(record: Record, log: Path, skipped: str) -> str:
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    cause = record.message.strip().partition("\n")[0] or (lines[-1] if lines else "")
    if record.detail == "never trained":
        return f"The command ended and never trained: it took no optimizer step.\nLog: {log}"
    if cause.startswith("cannot start"):
        return f"The program is missing.\nCause: {cause}\nLog: {log}"
    return (
        f"The command did not reach its first training step ({record.detail}).\nCause: "
        f"{cause[:300] or 'it printed nothing'}{skipped}\nLog: {log}"
    )
