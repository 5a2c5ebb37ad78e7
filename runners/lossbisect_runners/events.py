"""Read the JSON lines that an agent writes, while it is still writing them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Event = dict[str, Any]
_CHUNK = 1 << 20


class Tail:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def read(self) -> list[Event]:
        """The next megabyte or so of whole lines; none if there is nothing new."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                data = file.read(_CHUNK) + file.readline()
        except FileNotFoundError:
            return []
        # A write is not seen all at once, and NFS shows the bytes that have not arrived yet as zeros.
        whole = data[: data.partition(b"\0")[0].rfind(b"\n") + 1]
        self._offset += len(whole)
        return [json.loads(line) for line in whole.splitlines()]

    def __iter__(self) -> Iterator[Event]:
        while events := self.read():
            yield from events
