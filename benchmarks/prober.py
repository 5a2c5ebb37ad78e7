"""Run single probes with the product's own binding, runner and judge, and no search. For the peers and the tests."""

import itertools
import time
from pathlib import Path
from types import SimpleNamespace

from lossbisect.options import Options
from lossbisect.search.probes import Request
from lossbisect.study import binding
from lossbisect.study.folder import State
from lossbisect.study.probing import RunningProbe
from lossbisect.study.result import Record
from lossbisect.wording.edit import Edit
from lossbisect.wording.settings import Settings
from lossbisect.wording.ways import Ways
from lossbisect_runners.base import Launch
from lossbisect_runners.local import LocalRunner

_numbers = itertools.count()


class Prober:
    """The first probe must be the baseline. Probers that share a runner share its warm server."""

    def __init__(self, launch: Launch, runner: LocalRunner, probes: Path, warm: bool = True) -> None:
        self.launch, self.runner, self.probes, self.warm = launch, runner, probes, warm
        self.state = State(command=launch.argv, cwd=launch.cwd, options=Options())
        self.records: list[Record] = []

    def start(self, request: Request) -> RunningProbe:
        number, bound = next(_numbers), binding.Binding(Edit(), {}, frozenset())
        if request.changes:
            bound = binding.bind(request, Ways(Settings(self.launch, self.state.setup)), self.state.setup, [])
        self.last = probe = RunningProbe(
            number, self.probes / str(number), request, bound, self.state, self.records[:1]
        )
        probe.start(self.runner, SimpleNamespace(launch=self.launch, layers=[], hidden=[]), [], self.warm, local=True)
        return probe

    def run(self, request: Request) -> Record:
        probe = self.start(request)
        watcher, self.stages = probe.watcher, {}
        try:
            while not probe.is_clear():
                reached = {
                    "interpreter": watcher.pids,
                    "imports": watcher.meant_to_train,
                    "model_and_data": watcher.training,
                }
                for stage in filter(reached.get, reached):
                    self.stages.setdefault(stage, time.monotonic() - watcher.started)
                time.sleep(0.01)
        finally:
            probe.stop()
        self.state.setup = self.state.setup or probe.watcher.setup
        self.records.append(probe.record())
        return self.records[-1]
