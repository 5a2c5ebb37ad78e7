"""The environment of a probe: how the agent gets in, and which folders may be written in place."""

import dataclasses
import os
import re
from pathlib import Path

from .agent.lossbisect_agent.overlay import within
from .base import Launch

AGENT = str(Path(__file__).parent / "agent")

_QUIET = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "DISABLED",
    "COMET_START_ONLINE": "0",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
}
_CACHE_NAME = re.compile(r"cache|huggingface|\bhf|\bhub$|triton|inductor|\.nv$", re.IGNORECASE)
DEVICES = ["/dev", "/proc"]


def caches(launch: Launch) -> list[str]:
    """Download and compiler caches, which a probe shares with the user's own runs."""
    env = launch.env
    home = Path(env.get("HOME") or Path.home())
    cache = Path(env.get("XDG_CACHE_HOME") or home / ".cache")
    hub = Path(launch.cwd, env.get("HF_HOME") or cache / "huggingface")
    folders = [hub / name for name in ("hub", "datasets", "modules", "xet", "assets", "metrics", "evaluate")]
    folders += [cache / name for name in ("torch", "modelscope", "uv")]
    folders += [home / ".triton", home / ".nv"]
    named = "HF_HUB_CACHE HF_DATASETS_CACHE TRANSFORMERS_CACHE TRITON_CACHE_DIR TORCHINDUCTOR_CACHE_DIR".split()
    folders += [Path(launch.cwd, env[name]) for name in named if env.get(name)]
    real = [os.path.realpath(folder) for folder in folders]
    # A variable may point at a folder that holds more than a cache, such as HF_HOME=/workspace.
    dedicated = [folder for folder in real if _CACHE_NAME.search(os.sep.join(Path(folder).parts[-3:]))]
    return [folder for folder in dedicated if not within(os.path.realpath(launch.cwd), [folder])]


def writable(launch: Launch, own: list[str]) -> list[str]:
    """A cache that does not exist yet is made now, since the sandbox can only allow what exists."""
    shared = caches(launch)
    for folder in shared:
        if os.path.basename(folder) in ("hub", "datasets", "modules", "xet", ".triton"):
            try:
                os.makedirs(folder, exist_ok=True)
            except OSError:  # a read-only home: what is written there goes to the overlay
                continue
    return [*own, *filter(os.path.isdir, shared), *DEVICES]


def with_agent(launch: Launch, probe_file: str, temporary: str) -> Launch:
    others = [path for path in launch.env.get("PYTHONPATH", "").split(os.pathsep) if path != AGENT]
    env = {
        **launch.env,
        **_QUIET,
        "PYTHONPATH": os.pathsep.join([AGENT, *(others if any(others) else [])]),
        "LOSSBISECT_AGENT": AGENT,
        "LOSSBISECT_PROBE": probe_file,
        "MLFLOW_TRACKING_URI": Path(temporary, "mlruns").as_uri(),
        "TMPDIR": temporary,
    }
    return dataclasses.replace(launch, env=env)
