"""Share a node's GPUs, or its CPU slots, among the probes that want them."""

import os
from dataclasses import dataclass

from . import host


@dataclass(frozen=True)
class Want:
    job: int
    count: int
    used: float  # the slot-seconds that the job has had so far
    spare: bool = False  # the job has a probe running, so this one is a guess that only idle slots should go to


def assign(free: list[str], wants: list[Want]) -> dict[int, list[str]]:
    """Give slots to the jobs that have had least.

    The first job that does not fit reserves what is free: otherwise small jobs could keep an 8-GPU job waiting all
    night. So a slot idles only under a reservation, or when nothing that waits fits.
    """
    free, given = list(free), {}
    for want in sorted(wants, key=lambda want: (want.spare, want.used, want.job)):
        if want.count <= len(free):
            given[want.job], free = free[: want.count], free[want.count :]
        elif not want.spare:
            break
    return given


def given_gpus() -> list[str]:
    """CUDA_VISIBLE_DEVICES where it is set. Otherwise the node's GPUs, less those that someone is using."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu.strip() for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu.strip() not in ("", "-1")]
    rows = host.nvidia_smi("index,memory.used,memory.total")
    idle = [index for index, used, total in rows if not used.isdigit() or int(used) < 0.1 * int(total)]
    return idle or [row[0] for row in rows]
