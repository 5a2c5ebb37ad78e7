"""What happens when a Python process of a probe starts and ends."""

from __future__ import annotations

import atexit
import os
import sys
from types import TracebackType
from typing import Any

from . import probe, program, warm_client
from .patching import patch

_started = False


def start() -> None:
    """Both sitecustomize and the .pth file call this; the second call does nothing."""
    global _started
    if _started:
        return
    _started = True
    try:
        current = probe.activate(os.environ["LOSSBISECT_PROBE"])
        current.emit("hello", pid=os.getpid())
        argv = program.parse(program.command_line())
        if argv and current.spec.get("warm"):
            warm_client.hand_over(current.spec["warm"], argv)
        install()
        arm()
        if argv:
            program.restart_if_edited(argv)
    except Exception:
        # Python would print this and carry on, which would be the user's full run with no guards.
        sys.excepthook(*sys.exc_info())
        os._exit(70)


def install() -> None:
    """Put every patch in place. They do nothing until a probe is active."""
    from . import batches, extensions, files, loops, origins, outside, overrides, saves, trainer

    for part in (files, extensions, outside, overrides, origins, batches, saves, loops, trainer):
        part.install()
    patch("sys:exit", _exit)


def _exit(original: Any, code: Any = None) -> None:
    probe.current().facts["exit_code"] = code
    original(code)


def arm() -> None:
    """Turn the guards on for the active probe."""
    from . import files, outside, recorder

    files.arm()
    outside.arm()
    report = sys.excepthook

    def crashed(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        report(kind, error, traceback)
        fatal = _is_trainer()
        if fatal and recorder.started():
            recorder.get().flush_unused_loss()
        probe.current().emit("crash", error=kind.__name__, message=str(error)[:2000], fatal=fatal)
        if fatal:
            probe.halt()

    sys.excepthook = crashed
    atexit.register(_exiting)


def _is_trainer() -> bool:
    return probe.current().is_trainer and probe.current().pid == os.getpid()


def _exiting() -> None:
    from . import recorder

    if recorder.started() and _is_trainer():
        recorder.get().flush_unused_loss()
        probe.current().emit("exit", failed=probe.current().facts.get("exit_code") not in (None, 0))
        probe.halt()
