"""Accumulation and batch size, with the effective batch kept or changed."""

from collections.abc import Iterator

from .model import OTHER_RECIPE, PLAUSIBLE, POSSIBLE, REMOTE, SAME_MATHS, Evidence, LeftOut, Remedy

_NO_SETTING = "the loop has no Trainer, and no setting for it was found"


def accumulation_steps(run: Evidence) -> Iterator[Remedy | LeftOut]:
    steps, batch = run["accumulation_steps"], run["batch_size"]
    if not run.can_set("accumulation_steps"):
        yield LeftOut("accumulation_steps", _NO_SETTING)
        return
    # Summing many micro-batches is a known place for faults, so it is a suspect in itself.
    suspect = PLAUSIBLE if run.kind != "bad_checkpoint" else REMOTE
    if run.can_set("batch_size"):
        if steps > 1:
            yield Remedy({"accumulation_steps": 1, "batch_size": batch * steps}, SAME_MATHS, suspect, cost=steps - 1)
        if batch > 1:
            weight = POSSIBLE if "forward" in run.causes else REMOTE
            yield Remedy({"accumulation_steps": steps * batch, "batch_size": 1}, SAME_MATHS, weight, cost=2)
    if steps > 1:
        yield Remedy({"accumulation_steps": 1}, OTHER_RECIPE, suspect / 2)
    yield Remedy({"accumulation_steps": steps * 4}, OTHER_RECIPE, POSSIBLE if run.kind == "diverged" else REMOTE)


def batch_size(run: Evidence) -> Iterator[Remedy | LeftOut]:
    if not run.can_set("batch_size"):
        yield LeftOut("batch_size", _NO_SETTING)
    else:
        yield Remedy({"batch_size": run["batch_size"] * 2}, OTHER_RECIPE, REMOTE, cost=1)
