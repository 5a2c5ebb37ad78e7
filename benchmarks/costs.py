"""What warm start saves, what the agent costs, and how the driver scales."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from lossbisect import demo
from lossbisect.search.probes import Request
from lossbisect_runners import host
from lossbisect_runners.base import Launch
from lossbisect_runners.local import LocalRunner
from prober import Prober
from searches import timed, workspace

LOSSBISECT = [sys.executable, "-m", "lossbisect"]


def startup():
    """Seconds from submitting a probe of the demo case to each stage, cold and warm."""
    case, figures = demo.find("fp16_adam_eps"), {}
    with workspace(case) as (home, work, env):
        (home / "probes").mkdir()
        with contextlib.closing(LocalRunner(home, tempfile.mkdtemp(dir=home), [])) as runner:
            for name, runs in (("cold", 3), ("warm", 9)):
                prober = Prober(Launch(case.command.split(), env, str(work)), runner, home / "probes", name == "warm")
                stages = [prober.run(Request("baseline", {}, 30)) and prober.stages for _ in range(runs)]
                figures[name] = {key: round(statistics.median(s[key] for s in stages), 2) for key in stages[-1]}
    return figures


# A shared CPU's speed drifts by more than the agent costs. So there each step is divided by its own forward, backward
# and optimizer time, taken inside the agent's wrappers; what a tool adds around those is then a ratio within one step.
TIMED_TRAINER = """
import json, statistics, sys, time, torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(n_layer=6))
steps, batch, length = (152, 8, 512) if torch.cuda.is_available() else (32, 2, 64)
work, marks = [0.0], []
def clocked(function):
    def run(*args, **kwargs):
        started = time.perf_counter()
        try:
            return function(*args, **kwargs)
        finally:
            work[0] += (time.perf_counter() - started) * (torch.is_grad_enabled() or function is adam)
    return run
adam = sys.modules["torch.optim.adam"].adam
sys.modules["torch.optim.adam"].adam = clocked(adam)
torch.autograd.backward = clocked(torch.autograd.backward)
class Timed(Trainer):
    compute_loss = clocked(Trainer.compute_loss)
    def get_batch_samples(self, *args, **kwargs):
        marks.append((time.perf_counter(), work[0]))
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in zip(marks[1:], marks[2:])]
        json.dump(steps, open(sys.argv[1], "w"))
        return super().get_batch_samples(*args, **kwargs)
rows = torch.randint(500, (2000, length))
arguments = TrainingArguments("out", max_steps=steps, per_device_train_batch_size=batch, save_strategy="no",
                              debug="".join(sys.argv[2:]))
Timed(model=model, args=arguments, train_dataset=[{"input_ids": r, "labels": r} for r in rows]).train()
"""


def agent_overhead():
    """A model of distilgpt2's shape: alone, under the agent, and under transformers' own NaN detector."""
    gpus = host.nvidia_smi("name")
    env = os.environ | {"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": "0" if gpus else ""}
    with tempfile.TemporaryDirectory() as home:
        Path(home, "work").mkdir()
        Path(home, "times").mkdir()
        Path(home, "work/t.py").write_text(TIMED_TRAINER)
        script, times = [sys.executable, "t.py", f"{home}/times/t"], Path(home, "times/t")
        agent = [*LOSSBISECT, "run", "--out", f"{home}/study", "--writable", f"{home}/times", "--max-probes", "1", "--"]
        steps = {}
        for name, command in (("plain", script), ("agent", agent + script), ("debug", [*script, "underflow_overflow"])):
            timed(command, Path(home, "work"), env)
            steps[name] = json.loads(times.read_text())
    seconds = {name: statistics.median(total for total, _ in rows) for name, rows in steps.items()}
    if gpus:  # it works behind the clock's back, and its speed is steady
        steps = {name: [(total, 1) for total, _ in rows] for name, rows in steps.items()}
    usual = {name: statistics.median(total / work for total, work in rows) for name, rows in steps.items()}
    whole = {name: sum(total for total, _ in rows) / sum(work for _, work in rows) for name, rows in steps.items()}
    return {
        "device": gpus[0][0] if gpus else "CPU",
        "median_step_seconds": {name: round(value, 4) for name, value in seconds.items()},
        "agent_on_a_usual_step": round(usual["agent"] / usual["plain"], 4),
        "agent_with_held_batches_and_pauses": round(whole["agent"] / whole["plain"], 4),
        "debug_underflow_overflow": round(seconds["debug"] / seconds["plain"], 3),
    }


LONG_LOOP = """
import torch
torch.manual_seed(0)
model, x = torch.nn.Linear(4, 1), torch.randn(8, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
for step in range(100_000):
    loss = (model(x) - 3).square().mean()
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    print(step, loss.item())
"""


def _peak(command, cwd):
    """Seconds, and the peak resident megabytes of the command's own process."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    return {"seconds": round(time.perf_counter() - started, 1), "megabytes": round(peak / 1e6)}


def scale():
    with tempfile.TemporaryDirectory() as home:
        work = Path(home, "work")
        work.mkdir()
        (work / "long.py").write_text(LONG_LOOP)
        figures = {
            "driver_100k_steps": _peak(
                [*LOSSBISECT, "run", "--out", "../study", "--baseline-steps", "100000", "long.py"], work
            )
        }
        figures["driver_100k_steps"]["steps"] = json.loads(Path(home, "study/result.json").read_text())["probes"][0][
            "steps"
        ]
        line = (
            " 5%|#    | {0}/9000000 [00:19<2:44:21, 19.00s/it]\n{{'loss': {1:.4f}, 'grad_norm': "
            "6.218457221984863, 'learning_rate': 2.9785714285714286e-05, 'epoch': 0.01}}\n"
        )
        with (work / "big.log").open("w") as log:
            log.writelines(line.format(step, 1 + 100 / (step + 100)) for step in range(1, 6_500_000))
        figures["check_big_log"] = _peak([*LOSSBISECT, "check", "big.log"], work) | {
            "gigabytes": round((work / "big.log").stat().st_size / 1e9, 2)
        }
        (work / "small.log").write_text("".join(line.format(step, 1 / step) for step in range(1, 1000)))
        (work / "jobs.yaml").write_text(
            "jobs:\n" + "".join(f"- name: job{n}\n  command: python long.py --n {n}\n" for n in range(200))
        )
        timed([*LOSSBISECT, "batch", "jobs.yaml", "--out", "../night", "--budget", "0.001s"], work, os.environ)
        for n in range(200):
            Path(home, f"night/job{n}").mkdir(exist_ok=True)
            Path(home, f"night/job{n}/status.json").write_bytes(Path(home, "study/status.json").read_bytes())
        quick = {
            "python_pass": [sys.executable, "-c", "pass"],
            "help": [*LOSSBISECT, "--help"],
            "check_small_log": [*LOSSBISECT, "check", "small.log"],
            "load_200_jobs": [*LOSSBISECT, "batch", "jobs.yaml", "--dry-run"],
            "status_200_jobs": [*LOSSBISECT, "status", "../night"],
        }
        seconds = {
            name: round(statistics.median(timed(c, work, os.environ) for _ in range(5)), 3) for name, c in quick.items()
        }
    return figures | {"seconds": seconds}
