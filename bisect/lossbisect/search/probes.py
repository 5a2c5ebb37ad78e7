"""All that the search knows of the world: ask for a probe, get its outcome."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from lossbisect_spaces.model import Changes, Kind

Role = Literal["baseline", "search", "refine", "confirm", "explain"]


@dataclass(frozen=True)
class Request:
    role: Role
    changes: Changes
    steps: int  # the horizon, in the baseline's steps
    replay: bool = False  # skip ahead to the batch that failed
    final: bool = False  # run it as the user would write it, and judge its save
    repeat: int = 0

    @property
    def key(self) -> str:
        """Requests with the same key are the same experiment, whatever they are for."""
        changes = sorted(self.changes.items())
        return json.dumps([changes, self.steps, self.replay, self.final, self.repeat, self.role == "explain"])


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["healthy", "unhealthy", "unknown"]
    kind: Kind | None = None
    onset: int | None = None  # in the baseline's steps, so that another batch size does not look like a delay
    steps: int = 0  # up to the verdict
    cause: str | None = None
    ineffective: list[str] = field(default_factory=list)  # knobs whose change did not take effect
    losses: list[float] = field(default_factory=list)  # the first few, to tell whether two runs were the same
    longest: int = 0  # tokens in the longest sample seen
    seeded: bool = True
    replayable: bool = False
    arithmetic: bool = False  # an explain probe found a cause that the same numbers must give again


Probe = Callable[[Request], Outcome]


@dataclass(frozen=True)
class Horizons:
    baseline: int = 500
    probe: int = 30
    confirm: int = 150

    def to_screen(self, onset: int) -> int:
        return max(self.probe, 2 * onset)

    def to_confirm(self, onset: int) -> int:
        return max(self.confirm, 5 * onset)
