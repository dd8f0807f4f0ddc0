"""A command's output folder, which gets the whole result or stays as it was."""

import json
import math
import os
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

SUMMARY = "summary.json"


class ResultFolder:
    """Checks at once that `names` and the summary can be written to `path` without loss.

    `inputs` are the command's arguments that may name files; no input is ever replaced.
    """

    def __init__(
        self, path: Path, names: Iterable[str], *, overwrite: bool, inputs: Iterable[Any] = ()
    ) -> None:
        from ift.io.reading import file_and_part

        self.path = path
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not nearest.is_dir():
            raise NotADirectoryError(f"cannot write to the folder {path}: {nearest} is a file")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise PermissionError(f"cannot write to {path}: no permission for {nearest}")
        candidates = sorted({*names, SUMMARY, *self._earlier_files()})
        self._earlier = [path / name for name in candidates if (path / name).exists()]
        files = [file_and_part(str(given))[0] for given in inputs if isinstance(given, str | Path)]
        for earlier in self._earlier:
            if earlier.is_dir() or any(file.is_file() and earlier.samefile(file) for file in files):
                what = "a folder" if earlier.is_dir() else "an input"
                raise FileExistsError(f"{earlier} is {what}, and would be lost: choose another -o")
        if self._earlier and not overwrite:
            listed = ", ".join(earlier.name for earlier in self._earlier)
            raise FileExistsError(
                f"{path} holds an earlier result ({listed}): choose another -o, or add --overwrite"
            )

    @contextmanager
    def writing(self, summary: Mapping[str, Any]) -> Iterator[Path]:
        """Yield a folder to write into; its files move into place if the block succeeds."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.path) as name:
            draft = Path(name)
            yield draft
            files = sorted(file.name for file in draft.iterdir())
            record = {"ift_version": version("ift"), **summary, "files": files}
            text = json.dumps(_strict_json(record), indent=2, allow_nan=False)
            (draft / SUMMARY).write_text(text + "\n", encoding="utf-8")
            with _uninterrupted():
                for file in (*files, SUMMARY):
                    (draft / file).replace(self.path / file)
                for earlier in self._earlier:
                    if earlier.name not in (*files, SUMMARY):
                        earlier.unlink(missing_ok=True)

    def _earlier_files(self) -> list[str]:
        """The files that an earlier command listed as its own."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            summary = json.loads((self.path / SUMMARY).read_text(encoding="utf-8"))
            if "ift_version" in summary:
                return [name for name in summary["files"] if name and Path(name).name == name]
        return []


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C for the moment in which it would leave two results mixed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _strict_json(thing: Any) -> Any:
    """With NumPy's numbers as Python's, and null for those that JSON cannot spell."""
    if isinstance(thing, Mapping):
        return {key: _strict_json(item) for key, item in thing.items()}
    if isinstance(thing, list | tuple):
        return [_strict_json(item) for item in thing]
    if hasattr(thing, "tolist"):
        return _strict_json(thing.tolist())
    if isinstance(thing, os.PathLike):
        return os.fspath(thing)
    return None if isinstance(thing, float) and not math.isfinite(thing) else thing
