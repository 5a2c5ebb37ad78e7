"""From the baseline and its explain probe to a cause. The same findings go to the report and to the search."""

import math
from dataclasses import dataclass, field
from typing import Any

from lossbisect_spaces.model import Evidence

from ..study.result import Cause, Record

_LIMITS = {"float16": 65504.0, "bfloat16": 3.39e38, "float32": 3.4e38}
_ACTIVATIONS = 40
Event = dict[str, Any]


@dataclass
class Findings:
    baseline: Record
    explain: Record | None
    setup: dict[str, Any]
    cause: Cause = field(default_factory=Cause)
    causes: set[str] = field(default_factory=set)
    bad_parameters: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._used = self.setup["effective"]
        events = self.explain.explained if self.explain else []
        if self.baseline.kind == "bad_checkpoint":
            self._save()
            return
        self.causes |= {self.baseline.cause} if self.baseline.cause else set()
        # Under a loss scaler, a skipped step with a finite loss is routine unless the skips are the symptom.
        telling = [
            e for e in events if not (e["skipped"] and math.isfinite(e["loss"])) or self.baseline.cause == "skips"
        ]
        for event in sorted(telling, key=lambda event: (event["step"], "forward" not in event)):
            if self._non_finite(event):
                break
        self._underflow(events)
        self._curve()
        self.cause.stage = self.cause.stage or self.baseline.cause

    def evidence(self) -> Evidence:
        assert self.baseline.kind is not None
        late = (self.baseline.onset or 0) > 2
        return Evidence(
            self.baseline.kind, self.setup, frozenset(self.causes), self.cause.module, self.bad_parameters, late
        )

    def _found(self, stage: str, sentence: str) -> None:
        self.causes.add(stage)
        self.cause.stage = self.cause.stage or stage
        self.cause.measured.append(sentence)

    def _when(self, event: Event) -> str:
        assert self.explain is not None
        step = event["step"]
        if self.explain.replay:  # it skipped ahead, and ends where the baseline failed
            step += (self.baseline.onset or 0) - (self.explain.onset or 0)
        return f"step {step}" + (f" on rank {event['rank']}" if self.setup["world"] > 1 else "")

    def _non_finite(self, event: Event) -> bool:
        when, forward = self._when(event), event.get("forward")
        if not math.isfinite(event["loss"]):
            if event["bad_data"]:
                self.cause.category, self.cause.samples = "data", event["bad_data"]
                self._found(
                    "data", f"The input data is non-finite: {_samples(event['bad_data'])}, in the batch of {when}."
                )
            elif forward and not (forward["scalar"] and event["tokens"] == 0):
                self._forward(event, forward, when)
            elif event["tokens"] != 0:
                self._found("loss", f"The loss became non-finite at {when}, though every module's output was finite.")
            return True
        if backward := event.get("backward"):
            self.cause.category, self.cause.module = "model code", backward["module"]
            self.bad_parameters = tuple(event["bad_gradients"])
            place = _name(backward["module"]) if backward["module"] is not None else "the loss function"
            reached = f", on its way to {_name(backward['after'])}" if backward["after"] else ""
            self._found(
                "backward",
                f"The gradient first went non-finite in the backward pass of {place}{reached}, at {when}. The forward pass was finite.",
            )
            if self._used["mixed_precision"] == "fp16" or backward["dtype"] == "float16":
                self.cause.category = "configuration"
                self.cause.suspected.append("The gradient overflows float16.")
            else:
                self.cause.suspected.append(
                    f"An operation in {place} has a finite value and no finite derivative, such as sqrt, log or a norm at 0."
                )
            return True
        if (weights := event["bad_weights"])["count"]:
            self.cause.category, self.bad_parameters = "configuration", tuple(weights["names"])
            self._found(
                "optimizer",
                f"The optimizer step at {when} made {weights['count']} of {weights['of']} trainable tensors non-finite. The loss and the gradients were finite.",
            )
            return True
        return False

    def _forward(self, event: Event, forward: Event, when: str) -> None:
        name, dtype = _name(forward["module"]), forward["dtype"]
        self.cause.module = forward["module"]
        if not forward["weights_finite"]:
            self._found("optimizer", f"The weights of {name} were already non-finite at {when}.")
            return
        made = "was the first to give" if forward["inputs_finite"] else "was the first module to receive"
        self._found(
            "forward",
            f"In the forward pass of {when}, {name} ({forward['class']}) {made} a non-finite value ({forward['value']}, {dtype}).",
        )
        names = [peak[0] for peak in event["peaks"]]
        peaks = event["peaks"][: names.index(forward["module"]) + 1] if forward["module"] in names else []
        finite = [(peak, module) for module, peak, _ in peaks if math.isfinite(peak)]
        if finite and dtype in _LIMITS and (dtype == "float16" or max(finite)[0] > 1e30):
            self.cause.measured.append(
                f"The largest activation before it was {max(finite)[0]:.3g}, in {_name(max(finite)[1])}; {dtype} ends at {_LIMITS[dtype]:g}."
            )
            self.cause.activations = [(module, peak) for module, peak, _ in peaks][-_ACTIVATIONS:]
            self.cause.activation_limit = _LIMITS[dtype]
        if dtype == "float16":
            self.cause.category = "configuration"
            self.cause.suspected.append("A value inside or just before that module leaves float16's range.")
        samples = event.get("samples", {})
        if samples.get("rows") and len(samples["rows"]) <= max(1, samples["batch"] // 4) < samples["batch"]:
            self.cause.samples = samples["indices"]
            culprit = _samples(samples["indices"]) if samples["indices"] else f"row {samples['rows'][0]} of the batch"
            self.cause.measured.append(
                f"It comes from {culprit}; the other {samples['batch'] - len(samples['rows'])} of that batch are finite."
            )
        elif samples.get("rows") and samples["batch"] > 1:
            self.cause.measured.append(
                f"{len(samples['rows'])} of the {samples['batch']} samples of that batch fail, so no one sample is to blame."
            )

    def _underflow(self, events: list[Event]) -> None:
        share = max((event["underflow"] or 0 for event in events), default=0)
        if share > 0.05 and self.setup["trainable_dtype"] == "float16":
            self.cause.category = "configuration"
            sentence = f"The optimizer step divides by Adam's second moment, and {share:.0%} of those had underflowed to 0 in float16."
            self._found("underflow", sentence)
            self.cause.suspected.insert(
                0,
                f"An epsilon of {self._used['adam_epsilon']:g} is too small to keep those updates bounded in float16.",
            )

    def _curve(self) -> None:
        baseline, rate = self.baseline, self._used.get("learning_rate") or 0
        losses = [loss for _, loss, _ in baseline.curve if math.isfinite(loss)]
        if baseline.cause == "no_labels":
            self.cause.category = "configuration"
            self.cause.measured.append(
                f"No token is supervised in the batch of step {baseline.onset}: every label is -100."
            )
            self.cause.suspected.append("Truncation cuts the answers off, or the chat template masks them.")
        elif baseline.cause == "skips":
            self.cause.measured.append(
                f"Updates were skipped from step {baseline.onset}, because their gradients were non-finite."
            )
        elif baseline.cause in ("rounding", "no_update"):
            self.cause.category = "configuration"
            self.cause.measured.append(
                f"An update changes {baseline.moved or 0:.0%} of the {self.setup['trainable_dtype']} weights, at a rate of {rate:g}."
            )
            self.cause.suspected.append("The other updates round away: they are below the precision of the weights.")
        elif baseline.cause == "no_gradient":
            self.cause.measured.append(f"The gradient norm is exactly 0 from step {baseline.onset}.")
            self.cause.suspected.append("The loss does not depend on any trainable weight.")
        elif baseline.kind == "stalled":
            self.cause.measured.append(
                f"The weights move and the loss does not fall in {baseline.steps} steps at a rate of {rate:g}."
            )
        elif losses and (baseline.kind == "diverged" or baseline.cause == "growth"):
            self.cause.measured.append(
                f"The loss went from {losses[0]:.3g} to {max(map(abs, losses)):.3g} with finite values, at a peak rate of {rate:g}."
            )
            if "underflow" not in self.causes:
                self.cause.suspected.append("The updates are too large for this model.")

    def _save(self) -> None:
        words = {"empty": "empty", "zero": "all zero", "non_finite": "non-finite", "stale": "unchanged from the start"}
        defect = self.baseline.cause or ""
        for save in self.baseline.saves:
            found = save["stale"] if defect == "stale" else save["defects"].get(defect)
            if found and found["count"]:
                self._found(
                    "save",
                    f"{found['count']} of {save['tensors']} tensors saved to {save['path']} are {words[defect]}: {', '.join(found['names'][:3])}{', ...' * (found['count'] > 3)}. Training itself was healthy.",
                )
        self.cause.measured = self.cause.measured[:3]
        if defect == "empty" and self._used["zero_stage"] == 3:
            self.cause.category = "model code"
            self.cause.suspected.append(
                "Under ZeRO-3, state_dict() holds placeholders until the weights are gathered; trainer.save_model() gathers them."
            )


def _name(module: str) -> str:
    return f"`{module}`" if module else "the model's own forward()"


def _samples(indices: list[int]) -> str:
    listed = ", ".join(map(str, indices[:8])) + ", ..." * (len(indices) > 8)
    return f"sample{'s' * (len(indices) > 1)} {listed} (by index in the training set, from 0)"
