"""Small simulated files under the names that the manual uses, and the truth behind each."""

import healpy
import numpy as np
from astropy.io import fits
from radio import test_uvfits

SOURCES = np.array([[10.0, 30.0], [30.0, 11.0], [33.0, 35.0]])


def write_table(name, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    with open(name, "w", encoding="utf-8") as file:
        file.writelines(",".join(map(str, row)) + "\n" for row in rows)


def zinc(y, x):
    return 400 + 200 * np.sin(x / 200) * np.cos(y / 300)


def soil(name, rng):
    y, x = rng.uniform(0, 1000, (2, 120))
    write_table(name, x=x, y=y, zinc=rng.normal(zinc(y, x), 15), lead=rng.random(120))
    return zinc


def co2(name, rng):
    def ppm(month):
        return 300 + 0.1 * month + 3 * np.sin(2 * np.pi * month / 12)

    months = np.arange("1990-01", "2000-01", dtype="datetime64[M]")
    write_table(name, Date=months, Average=rng.normal(ppm(months.astype(int)), 0.2))
    return ppm


def starlight(y, x):
    return sum(20 * np.exp(-((y - b) ** 2 + (x - a) ** 2) / (2 * 2.5**2)) for b, a in SOURCES)


def image(name, rng):
    pixels = rng.normal(starlight(*np.indices((44, 48))), 1.0)
    parts = [fits.ImageHDU(pixels, name="SCI"), fits.ImageHDU(np.ones_like(pixels), name="ERR")]
    fits.HDUList([fits.PrimaryHDU(), *parts]).writeto(name)
    return starlight


def sky(name, rng):
    def temperature(theta, phi):
        return 0.1 * np.sin(theta) * np.cos(phi) + 0.05 * np.cos(2 * theta)

    healpy.write_map(name, rng.normal(temperature(*healpy.pix2ang(4, np.arange(192))), 0.005))
    return temperature


def galaxy(name, rng):
    healpy.write_map(name, 1.0 * (abs(healpy.pix2vec(4, np.arange(192))[2]) > 0.1))


def trees(name, rng):
    def density(y, x):
        return 1e-3 * np.exp(np.sin(x / 150) + 0 * y)

    y, x = rng.uniform(0, [500, 1000], (rng.poisson(1e-3 * np.e * 5e5), 2)).T
    kept = rng.random(len(x)) < density(y, x) / (1e-3 * np.e)
    write_table(name, x=x[kept], y=y[kept])
    return density


def plots(name, rng):
    def density(north, east):
        return np.exp(np.sin(east / 15) + np.cos(north / 20))

    north, east = 10.0 * np.indices((7, 7)).reshape(2, -1)
    write_table(name, east=east, north=north, beetles=rng.poisson(25 * density(north, east)))
    return density


def photons(name, rng):
    def flux(y, x):
        return 5 * np.exp(np.sin(x / 4) * np.cos(y / 5))

    fits.writeto(name, rng.poisson(2 * flux(*np.indices((20, 24)))).astype(np.int32))
    return flux


def exposure(name, rng):
    fits.writeto(name, np.full((20, 24), 2.0))


def blur(y, x):
    return np.exp(-(y**2 + x**2) / 2) / (2 * np.pi)


def psf(name, rng):
    fits.writeto(name, blur(*np.mgrid[-4:5, -4:5]))


def counts(name, rng):
    y, x = np.indices((20, 24))
    fits.writeto(name, rng.poisson(2 * (3 + 400 * blur(y - 8, x - 15))).astype(np.int32))
    return {"x": 15, "y": 8, "flux": 400}


def allsky(name, rng):
    expected = np.full(768, 5.2)
    expected[300] += 500
    healpy.write_map(name, rng.poisson(expected).astype(np.int32))
    return {"flux": 500}


def jet(name, rng):
    test_uvfits.write(name)
    return 2.0


# Each writes its file and returns the truth: a field as a function of the coordinates in array
# order, a point's row of the catalogue, or a total flux.
WRITERS = {
    "soil.csv": soil,
    "co2.csv": co2,
    "image.fits": image,
    "field.fits": image,
    "sky.fits": sky,
    "galaxy.fits": galaxy,
    "trees.csv": trees,
    "plots.csv": plots,
    "photons.fits": photons,
    "exposure.fits": exposure,
    "counts.fits": counts,
    "psf.fits": psf,
    "allsky.fits": allsky,
    "jet.uvfits": jet,
}
