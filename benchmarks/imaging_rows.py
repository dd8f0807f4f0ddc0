"""The rows of the speed table for D³PO and RESOLVE. Times include the error maps.

NIFTy has neither, so the peer is the same model in one of its halves, with fixed settings.
"""

import os
from functools import partial

import photons_peer
import radio_peer
from photons_accuracy import read_fermi
from photons_simulation import PIXEL, simulate_photons
from radio_simulation import LONGEST_BASELINE, simulate
from timing import Row, Timing, allowed, fastest, measured

import ift


def jobs(seed):
    for size in (128, 400):
        yield f"D³PO {size}", partial(photons, size, seed)
    if folder := os.environ.get("IFT_TEST_DATA"):
        yield "D³PO Fermi", partial(fermi, f"{folder}/photons")
    for size, times in [(128, 30), (256, 300)]:
        yield f"RESOLVE {size}", partial(radio, size, times, seed)


def d3po(response, counts):
    found = ift.D3PO(response).posterior(counts, 0)
    return found.diffuse.mean, found.diffuse.std, found.points.mean, found.points.std


def photons(size, seed, limits):
    sky = simulate_photons(seed, size)

    def scores(*maps):
        return "{:.2f}, {:.2f}".format(*sky.scores(*maps))

    fields, *costs = measured(lambda: d3po(sky.response(), sky.counts))
    ours = Timing("ift", *costs, "L1 " + scores(*(f.values * PIXEL**2 for f in fields[:3])))
    peers = {"nifty.re": lambda: scores(*photons_peer.nifty_re(sky, seed))}
    case = f"{size}², {len(sky.fluxes)} points"
    return [Row("D³PO", case, ours, fastest(peers, allowed(ours, limits)))]


def fermi(folder, limits):
    field = read_fermi(folder)
    _, *costs = measured(lambda: d3po(field.response, field.counts))
    return [Row("D³PO", "Fermi's Galactic centre, 200 × 400", Timing("ift", *costs))]


def radio(size, times, seed, limits):
    observation = simulate("galaxy", seed, times=times, longest=LONGEST_BASELINE * size / 128)

    def resolve():
        R = observation.response(size)
        found = ift.Resolve(R, ift.Noise(R.target, observation.sigma)).posterior(
            observation.data, 0
        )
        return found.mean.values, found.std.values

    (mean, _), *costs = measured(resolve)
    ours = Timing("ift", *costs, f"L2 {observation.error(mean):.3f}")
    peers = {
        "nifty.cl": lambda: f"{observation.error(radio_peer.nifty_cl(observation, size)[0]):.3f}"
    }
    case = f"{size}², {len(observation.uv):,} visibilities"
    return [Row("RESOLVE", case, ours, fastest(peers, allowed(ours, limits)))]
