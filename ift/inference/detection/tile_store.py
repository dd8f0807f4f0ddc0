"""A folder of finished tiles, from which an interrupted run goes on."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ift.runtime import Array
from ift.storage import read_arrays, write_arrays

_RUN = "tiles.npz"
_OWN_FILE = re.compile(r"(\.[0-9a-f]{8}\.)?(tiles|tile-\w+-\d+)\.npz")


class TileStore:
    """Keeps the tiles of one run, which `settings` describe. Without a folder it keeps nothing."""

    def __init__(self, folder: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> None:
        self.folder = None if folder is None else Path(folder)
        if self.folder is None:
            return
        settings = json.loads(json.dumps(settings))
        record, earlier = self.folder / _RUN, None
        if record.exists():
            kind, earlier, _ = read_arrays(record)
            if kind != "tiled run":
                raise ValueError(f"{record} holds a {kind}: choose another folder")
        if not any(self.folder.glob("tile-*.npz")):
            self.folder.mkdir(parents=True, exist_ok=True)
            write_arrays(record, "tiled run", settings, {})
        elif earlier is None:
            raise ValueError(f"{folder} holds tiles of an unknown run: delete it to start anew")
        elif changed := [name for name in settings if settings[name] != earlier.get(name)]:
            name = changed[0]
            was = "" if name.endswith("checksum") else f" ({earlier.get(name)})"
            raise ValueError(
                f"the tiles in {folder} were made with another {name.removesuffix(' checksum')}"
                f"{was}: repeat that run to finish it, or delete the folder to start anew"
            )

    def read(self, stage: str, number: int) -> dict[str, Array] | None:
        """The arrays of a finished tile. A damaged one counts as not finished."""
        if self.folder is not None:
            with suppress(FileNotFoundError, ValueError):
                return read_arrays(self.folder / f"tile-{stage}-{number}.npz").arrays
        return None

    def write(self, stage: str, number: int, arrays: Mapping[str, Array]) -> None:
        if self.folder is not None:
            write_arrays(self.folder / f"tile-{stage}-{number}.npz", "tile", {}, arrays)


def remove_tiles(folder: Path) -> None:
    """Delete what a `TileStore` wrote, and the folder if that was all."""
    for file in sorted(folder.iterdir()):
        if _OWN_FILE.fullmatch(file.name):
            file.unlink()
    with suppress(OSError):
        folder.rmdir()
