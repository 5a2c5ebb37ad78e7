"""Hook a Hugging Face Trainer, or any subclass of it."""

from __future__ import annotations

import os
from typing import Any

from . import overrides, probe, recorder
from .patching import patch


def _init(original: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
    """Scripts assign to their arguments after parsing them, so the changes are set once more."""
    arguments = kwargs.get("args", args[1] if len(args) > 1 else None)
    if arguments is not None:
        overrides.set_arguments(arguments)
    # Until train() is called it is no Trainer's run: a subclass with a loop of its own is watched as a plain loop.
    probe.current().facts["trainer"] = type(trainer).__name__
    original(trainer, *args, **kwargs)
    if not recorder.started():
        probe.current().facts.pop("trainer", None)


def _no_checkpoint(original: Any, folder: Any) -> None:
    """Scripts and LLaMA-Factory call get_last_checkpoint to resume without being asked. Probes start afresh."""
    probe.current().facts["auto_resume"] = True


def _train(original: Any, trainer: Any, /, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
    from transformers import trainer_utils

    if recorder.started() and recorder.get().step:  # a second training in one script is not this probe's experiment
        probe.current().emit("exit")
        probe.halt()
    facts = probe.current().facts
    facts["trainer"] = type(trainer).__name__
    overrides.set_model(trainer.model)
    trainer.add_callback(_callback(trainer))
    overrides.set_arguments(trainer.args)
    trainer._train_batch_size = trainer.args.train_batch_size
    if resume_from_checkpoint is True:  # asked for, so it is read from the user's real folder
        find: Any = trainer_utils.get_last_checkpoint
        resume_from_checkpoint = find.__wrapped__(facts["output_dir"]) or True
    if isinstance(resume_from_checkpoint, (str, os.PathLike)):
        facts["resumed_from"] = os.path.abspath(resume_from_checkpoint)
    return original(trainer, resume_from_checkpoint, *args, **kwargs)


def _model_init(original: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    model = original(trainer, *args, **kwargs)
    overrides.set_model(model)
    return model


def _watch(trainer: Any) -> None:
    """Relies on: every micro-batch goes through `self.training_step`, and from there through `self.compute_loss`."""
    if recorder.started() and recorder.get().trainer is trainer:  # auto_find_batch_size is starting again
        return
    record = recorder.begin(trainer.model, trainer)
    logs = trainer.args.logging_strategy == "steps"
    probe.current().facts.update(
        first_step=trainer.state.global_step,
        logging_steps=trainer.state.logging_steps if logs else None,
        log_hides_nan=bool(getattr(trainer.args, "logging_nan_inf_filter", False)),
    )
    step, compute = trainer.training_step, trainer.compute_loss
    training = False

    def training_step(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal training
        record.note_batch(inputs)
        training = True
        loss = step(model, inputs, *args, **kwargs)
        training = False
        record.note_loss(loss)
        return loss

    def compute_loss(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        def run(batch: Any) -> Any:
            with trainer.compute_loss_context_manager():
                model.train()
                return compute(model, batch, *args, **kwargs)

        if not training or not model.training or trainer.args.torch_compile:  # a second graph would be compiled
            return compute(model, inputs, *args, **kwargs)
        return record.held.run(run, inputs, record.step + 1)

    trainer.training_step, trainer.compute_loss = training_step, compute_loss


def _callback(trainer: Any) -> Any:
    from transformers import TrainerCallback

    class Watcher(TrainerCallback):  # type: ignore[misc]
        def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            _watch(trainer)

        def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            recorder.get().end_step()
            finishing = probe.current().finishing
            control.should_training_stop |= finishing
            # For some scripts the last checkpoint is the only save. Earlier ones only cost time.
            control.should_save = finishing and args.save_strategy != "no"
            control.should_evaluate &= not finishing

        def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
            if "loss" in (logs or {}) and recorder.started():
                probe.current().emit("logged", step=recorder.get().step, loss=float(logs["loss"]))

        def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            control.should_save = False
            control.should_evaluate &= not probe.current().finishing

        def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            if not probe.current().finishing:
                recorder.get().pause(ended=True)

    return Watcher()


def _keep_last_model(original: Any, trainer: Any) -> None:
    """With load_best_model_at_end: probes write no checkpoints that it could load."""


def _push_to_hub(original: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
    trainer.save_model(_internal_call=True)


def install() -> None:
    patch("transformers.trainer_utils:get_last_checkpoint", _no_checkpoint)
    patch("transformers.trainer:Trainer.__init__", _init)
    patch("transformers.trainer:Trainer.train", _train)
    patch("transformers.trainer:Trainer.call_model_init", _model_init)
    patch("transformers.trainer:Trainer._load_best_model", _keep_last_model)
    patch("transformers.trainer:Trainer.push_to_hub", _push_to_hub)
