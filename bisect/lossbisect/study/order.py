"""What to bisect, and where to keep the study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..options import Options


@dataclass(frozen=True)
class Order:
    name: str
    command: list[str]
    cwd: str
    out: Path
    options: Options
    env: dict[str, str] = field(default_factory=dict)  # on top of the driver's own
    gpus: int | None = None
    jobs_file: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # where its probes run: limits.SETTINGS
