"""What `ift.read_uvfits` returns: visibilities, and the image in which their sky is sought."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS

from ift.field import Field
from ift.io.arrays import pixel_axes
from ift.io.dataset import Dataset
from ift.io.image import ImageForm
from ift.io.uvtables import PhaseCentre
from ift.operators import Noise
from ift.operators.interferometer import Interferometer
from ift.runtime import Array
from ift.spaces import DataSpace, RGSpace

MAX_PIXELS = 2048**2
# Pixels to the finest fringe: by default, and at least.
_SAMPLING, _NYQUIST = 4, 2
_FEWEST_PIXELS, _DEFAULT_SIDES = 8, (64, 256)
# The rms phase, in radians, that the sky's curvature may add at the image's edge.
_HARMLESS_PHASE, _RUINOUS_PHASE = 0.1, 1.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Visibilities:
    """Stokes I as UVFITS defines it: V = ∫ I exp(+2πi (u l + v m)), with l east and m north.

    `uvw` is in wavelengths, and `sigma` is the error of each part of `visibilities`.
    """

    source: str
    name: str
    uvw: Array
    visibilities: Array
    sigma: Array
    frequency: float
    left_out: int
    centre: PhaseCentre
    flux_unit: str
    fov: Any = None
    shape: int | Sequence[int] | None = None

    def __repr__(self) -> str:
        return f"Visibilities({self.source}: {self.name!r}, {len(self.uvw)} data)"

    @property
    def data(self) -> Field:
        return Field(DataSpace(len(self.uvw), is_complex=True), self.visibilities)

    @property
    def noise(self) -> Noise:
        return Noise(self.data.space, self.sigma)

    @cached_property
    def response(self) -> Interferometer:
        """From flux per pixel to `data`. North is up, and east to the left."""
        shape, pixel = self._layout
        # With y = m and x = −l, the convention above is exp(−2πi (−v y + u x)).
        uv = self.uvw[:, 1::-1] * [-pixel, pixel]
        return Interferometer(RGSpace(shape, 1.0, origin=-0.5), uv, centre=np.array(shape) // 2)

    @property
    def pixel(self) -> units.Quantity:
        """The side of a pixel."""
        return self._layout[1] * units.rad

    @cached_property
    def image(self) -> Dataset:
        """The dirty image per beam, for `ift.save(like=)` and `ift.plot(data=)` of the results."""
        R, weights, header = self.response, self.sigma**-2.0, self._header()
        return Dataset(
            source=self.source,
            space=R.domain,
            pixels=R.domain,
            values=R.pull_back(weights * self.visibilities) / weights.sum(),
            form=ImageForm(header, R.domain.shape),
            axes=pixel_axes(2),
            quantity="brightness",
            unit=self.flux_unit and f"{self.flux_unit}/pixel",
            wcs=WCS(header),
        )

    def _header(self) -> fits.Header:
        (height, width), pixel = self._layout
        header = fits.Header()
        for number, kind, value, size, sign in (
            (1, "RA---SIN", self.centre.ra, width, -1),
            (2, "DEC--SIN", self.centre.dec, height, 1),
        ):
            cards = {"CTYPE": kind, "CUNIT": "deg", "CRVAL": value, "CRPIX": size // 2 + 1.0}
            cards["CDELT"] = sign * math.degrees(pixel)
            header.update({f"{key}{number}": card for key, card in cards.items()})
        # At the pole itself, the default of LONPOLE would turn the image over.
        header.update(LONPOLE=180.0, RADESYS=self.centre.frame)
        if self.centre.frame != "ICRS":
            header["EQUINOX"] = self.centre.equinox
        header["OBJECT"] = "".join(c if " " <= c <= "~" else "?" for c in self.name)
        header["FREQ"] = (self.frequency, "[Hz] weighted mean of the channels")
        return header

    @cached_property
    def _layout(self) -> tuple[tuple[int, int], float]:
        """The image's shape, and its pixel in radians."""
        lengths = np.hypot(self.uvw[:, 0], self.uvw[:, 1])
        fringe, sides = 1 / lengths.max(), None if self.shape is None else _sides(self.shape)
        if self.fov is not None:
            fov = _radians(self.fov)
        else:
            # Far shorter baselines, as within one site of a VLBI array, see the source as a point.
            least, most = np.multiply(_DEFAULT_SIDES, fringe / _SAMPLING)
            fov = max(1 / lengths[lengths >= 1 / most].min(), least)
            fov = min(
                fov, self._widest(_HARMLESS_PHASE), max(sides or [np.inf]) * fringe / _SAMPLING
            )
        side = max(8 * math.ceil(_SAMPLING * fov / fringe / 8 - 1e-6), _DEFAULT_SIDES[0] // 2)
        sides = sides or (side, side)
        self._check(fov, sides, fringe)
        return sides, fov / max(sides)

    def _check(self, fov: float, sides: tuple[int, int], fringe: float) -> None:
        if fov > (limit := self._widest(_RUINOUS_PHASE)):
            raise ValueError(
                f"a field of {angle_text(fov)} is too wide for a flat sky on these baselines: "
                f"give a --fov under {angle_text(limit)}"
            )
        if math.prod(sides) > MAX_PIXELS:
            raise ValueError(
                f"the image would have {sides[1]} x {sides[0]} pixels, and the limit is "
                f"{MAX_PIXELS:,}. The finest fringe is {angle_text(fringe)}: give a smaller "
                + ("--shape" if self.shape else "--fov")
            )
        if (needed := math.ceil(_NYQUIST * fov / fringe)) > max(sides):
            raise ValueError(
                f"pixels of {angle_text(fov / max(sides))} are too coarse for fringes of "
                f"{angle_text(fringe)}: give a --shape of at least {needed}, or a smaller --fov"
            )
        if fov > (limit := self._widest(_HARMLESS_PHASE)):
            warnings.warn(
                f"the sky's curvature is left out, and distorts sources more than "
                f"{angle_text(limit / 2)} from the centre",
                stacklevel=2,
            )

    def _widest(self, phase: float) -> float:
        """The field at whose edge w adds this `phase`, π w θ²; and at most a radian."""
        w = np.sqrt(np.average(self.uvw[:, 2] ** 2, weights=self.sigma**-2.0))
        return 2 * math.sqrt(phase / max(np.pi * w, 4 * phase))


def angle_text(radians: float) -> str:
    """In the largest unit that gives at least 1, as --fov takes it."""
    sizes = [(radians * units.rad).to(unit) for unit in ("deg", "arcmin", "arcsec", "mas", "uas")]
    size = next((size for size in sizes if size.value >= 1), sizes[-1])
    return f"{size.value:.3g}{size.unit}"


def _radians(fov: Any) -> float:
    text = fov.replace("µ", "u").replace("μ", "u").lower() if isinstance(fov, str) else fov
    try:
        radians = float(units.Quantity(text).to_value("rad"))
    except TypeError, ValueError:
        radians = np.nan
    if not 0 < radians < np.inf:
        raise ValueError(
            f"--fov takes a positive angle with its unit, such as 60mas or 2arcmin, not {fov!r}"
        )
    return radians


def _sides(shape: int | Sequence[int]) -> tuple[int, int]:
    sides = [int(side) for side in np.atleast_1d(shape)]
    if len(sides) not in (1, 2) or min(sides) < _FEWEST_PIXELS:
        raise ValueError(f"--shape takes one or two numbers, each at least {_FEWEST_PIXELS}")
    return sides[0], sides[-1]
