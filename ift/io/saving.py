"""`ift.save` and `ift.load`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io.fits import Header

from ift.field import Field
from ift.io.arrays import ArrayForm, pixel_axes
from ift.io.axes import Axis
from ift.io.dataset import Dataset, Form
from ift.io.healpix import HealpixForm
from ift.io.image import ImageForm
from ift.io.points import TableForm
from ift.io.regions import write_regions
from ift.io.stored import Encoder, decode
from ift.spaces import HPSpace, RGSpace, Space, require_same
from ift.spaces.sphere import Sphere
from ift.storage import atomic, read_arrays, write_arrays


def save(
    thing: Any,
    path: str | os.PathLike[str],
    *,
    like: Dataset | None = None,
    samples: int = 8,
    name: str = "value",
    unit: str | None = None,
) -> None:
    """Write `thing` atomically, in the format that the ending of `path` names.

    `.npz` is for `ift.load`. It takes fields, spaces, spectra, posteriors (with `samples` draws),
    nested-sampling results, astropy tables, and lists and dicts of these.

    `.fits`, `.csv` and `.npy` take one field, as the column `name` in `unit`. `like`, from
    `ift.read`, gives the file that input's WCS, HEALPix order, unit or coordinate columns.

    `.ecsv` takes a catalogue, and `.reg` writes one as DS9 regions.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        encoder = Encoder(samples)
        tree = encoder.encode(thing, "result")
        write_arrays(path, "result", {"tree": tree}, encoder.arrays)
        return
    if suffix == ".reg":
        write_regions(thing, path)
        return
    if suffix == ".ecsv" and hasattr(thing, "colnames"):
        with atomic(path) as draft:
            thing.write(draft, format="ascii.ecsv", overwrite=True)
        return
    if suffix not in (".fits", ".csv", ".npy"):
        raise ValueError(f"cannot write {path}: the name must end in .npz, .fits, .csv or .npy")
    thing = thing.to_host() if isinstance(thing, Field) else thing
    if not isinstance(thing, Field) or thing.batch_shape or np.iscomplexobj(thing.values):
        raise TypeError(f"{suffix} holds one real field, such as posterior.mean; .npz holds more")
    if like is not None:
        require_same(thing.space, like.space, f"the field must lie on the space of {like.source}")
    form = like.form if like and like.form.suffix == suffix else _form(thing.space, suffix, like)
    with atomic(path) as draft:
        form.write(thing, draft, name, (like.unit if like else "") if unit is None else unit)


def load(path: str | os.PathLike[str]) -> Any:
    """What `ift.save` wrote to an .npz file. A posterior comes back as a `StoredPosterior`."""
    if Path(path).is_dir():
        path = Path(path) / "result.npz"
    kind, meta, arrays = read_arrays(path)
    if kind != "result":
        raise ValueError(f"{path} holds a {kind}, not something that ift.save wrote")
    try:
        return decode(meta["tree"], arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or needs a newer ift") from error


def _form(space: Space, suffix: str, like: Dataset | None) -> Form:
    """The form of a field that is not written like an input."""
    if suffix == ".npy":
        return ArrayForm()
    if suffix == ".csv":
        if isinstance(space, Sphere):
            return TableForm((Axis("theta"), Axis("phi")))
        return TableForm(like.axes if like else pixel_axes(len(space.coordinates()), unit=""))
    if isinstance(space, HPSpace):
        return HealpixForm(space.nside)
    if isinstance(space, RGSpace):
        return ImageForm(_linear_header(space), space.shape)
    raise ValueError(f".fits holds a grid or a HEALPix map, not {space}: use .npz")


def _linear_header(grid: RGSpace) -> Header:
    header = Header()
    axes = zip(grid.origin[::-1], grid.distances[::-1], strict=True)
    for number, (start, step) in enumerate(axes, start=1):
        cards = {"CTYPE": "LINEAR", "CRPIX": 0.5, "CRVAL": start, "CDELT": step}
        header.update({f"{key}{number}": value for key, value in cards.items()})
    return header
