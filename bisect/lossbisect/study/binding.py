"""Bind each change to a way of making it, and check afterwards that it was made."""

from dataclasses import dataclass
from typing import Any

from lossbisect_spaces import names
from lossbisect_spaces.knobs import KNOBS
from lossbisect_spaces.model import Changes, same

from ..search.probes import Request
from ..wording.edit import Edit
from ..wording.ways import Ways
from .result import Record

_TRAINER_ONLY = frozenset(name.knob for name in names.ARGUMENTS) - {
    "learning_rate",
    "adam_epsilon",
    "max_grad_norm",
    "mixed_precision",
    "zero_stage",
}
_SEARCH_WAYS = 2  # a search probe tries this many ways; a fix's own wording is worth more tries


@dataclass(frozen=True)
class Binding:
    edit: Edit
    overrides: dict[str, Any]  # for the agent
    spare: frozenset[str]  # knobs with a further way to try

    @property
    def as_written(self) -> bool:
        return not self.overrides


def bind(request: Request, ways: Ways, setup: dict[str, Any], earlier: list[Record]) -> Binding:
    """Under a Trainer, search probes use library overrides, which work on any script. A fix is run as written."""
    edit, overridden, spare = Edit(), {}, set()
    for knob, value in request.changes.items():
        can_override = knob in KNOBS and knob != "max_length" and ("trainer" in setup or knob not in _TRAINER_ONLY)
        written: list[Edit | None] = list(ways.of(knob, request.changes))
        override: list[Edit | None] = [None] if can_override else []
        options = written + override if request.final or "trainer" not in setup else (override + written)[:_SEARCH_WAYS]
        failed = sum(
            record.retry == "wording"
            and knob in record.ineffective
            and record.changes[knob] == value
            and record.final == request.final
            for record in earlier
        )
        way = options[min(failed, len(options) - 1)] if options else None
        spare |= {knob} if failed + 1 < len(options) else set()
        if way is None:
            overridden[knob] = value
        else:
            edit += way
    return Binding(edit, overrides(overridden, setup, request.changes), frozenset(spare))


def overrides(changes: Changes, setup: dict[str, Any], every_change: Changes | None = None) -> dict[str, Any]:
    if not changes:
        return {}
    before = setup["effective"]
    arguments = names.arguments(changes)
    if before["zero_stage"] == "off" and changes.get("zero_stage", "off") != "off":
        arguments["deepspeed"] = names.new_deepspeed_config(changes["zero_stage"])
    keys = names.deepspeed_keys(changes, before | (every_change or {}), setup["world"])
    return {"changes": changes, "arguments": arguments, "deepspeed": keys}


def ineffective(changes: Changes, setup: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    """Knob -> the value that the run really used, for each change that did not take effect."""
    used, missed = setup["effective"], {}
    now, before = ({path: trainable for path, _, trainable in s["modules"]} for s in (setup, baseline))
    for knob, value in changes.items():
        paths = str(value).split(",")
        if knob == "freeze":
            # A script's own flag may freeze more than was meant.
            expected = before[""] - sum(before.get(path, 0) for path in paths)
            exact = now[""] == expected or len(changes) > 1
            took = exact and not any(now.get(path) for path in paths)
        elif knob == "unfreeze":
            took = all(now.get(path, 1) > before.get(path, 0) for path in paths)
        elif knob == "max_length":  # only a call of the tokenizer shows it
            took = used[knob] is None or used[knob] != baseline["effective"][knob] or used[knob] == value
        elif knob in KNOBS:
            took = same(used.get(knob), value) or (knob == "optimizer" and _same_family(used.get(knob), value))
        else:
            was, option = baseline["options"].get(knob), setup["options"].get(knob)
            took = not (was and option) or option["value"] is None or option["value"] != was["value"]
        if not took:
            missed[knob] = used.get(knob, "unchanged")
    return missed


def _same_family(used: Any, asked: Any) -> bool:
    """Trainer's names for optimizers outside torch (paged_adamw_8bit) differ from their classes' (adamw)."""
    return not str(asked).startswith("adamw_torch") and str(used).split("_")[0].removesuffix("8bit") in str(
        asked
    ).replace("_", "")


def effective(setup: dict[str, Any]) -> Changes:
    return {
        **setup["effective"],
        "effective_batch": setup["samples_per_step"],
        "trainable_weights": setup["modules"][0][2],
    }
