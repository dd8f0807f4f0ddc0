"""Atomic, versioned files of arrays, for results and checkpoints."""

import json
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ift.runtime import Array

FORMAT_VERSION = 1


class Stored(NamedTuple):
    """What a file holds: the kind of thing, its JSON description, and its arrays."""

    kind: str
    meta: dict[str, Any]
    arrays: dict[str, Array]


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
    # The name keeps its ending, because writers choose their format by it.
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_arrays(
    path: str | os.PathLike[str], kind: str, meta: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write an .npz file that holds no pickle and names its format version."""
    entries = {name: np.asarray(array) for name, array in arrays.items()}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "meta": json.dumps(meta)}
    for name, array in entries.items():
        if name in header or array.dtype.hasobject:
            raise ValueError(f"cannot store {name!r}: the name is reserved or it holds objects")
    contents: dict[str, Any] = {**header, **entries}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, **contents)


def read_arrays(path: str | os.PathLike[str]) -> Stored:
    """Read a file of `write_arrays`."""
    with Path(path).open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            version = int(arrays.pop("format_version"))
            kind, meta = str(arrays.pop("kind")), json.loads(str(arrays.pop("meta")))
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise ValueError(f"{path} was not written by ift.save, or is damaged") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this ift reads up to {FORMAT_VERSION}: "
            "upgrade ift"
        )
    return Stored(kind, meta, arrays)
