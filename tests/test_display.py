"""What a notebook shows, and what an empty batch gives."""

import inspect
from html.parser import HTMLParser

import numpy as np
import pytest
from examples import SPACES, covariance
from hypothesis import given
from hypothesis import strategies as st

import ift


class Page(HTMLParser):
    """The tags and the table rows that a browser would see."""

    def __init__(self, thing):
        super().__init__()
        self.tags, self.rows = set(), []
        self.feed(thing._repr_html_())
        self.facts = {row[0]: row[1] for row in self.rows if len(row) == 2}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        self.rows[-1].append(text)


def measurement(space):
    R = ift.Mask(space, np.ones(space.shape, bool))
    return R, ift.Noise(R.target, 0.1), covariance(space)


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_spaces_and_fields_show_their_volumes(space):
    volume = np.sum(space.weights)
    assert float(Page(space).facts["total volume"]) == pytest.approx(volume, rel=1e-4)
    assert float(Page(ift.Field(space, 2.0)).facts["integral"]) == pytest.approx(2 * volume, 1e-4)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1, np.nan, -2], "-2 to 1; 1 not finite"),
        ([np.inf, -np.inf, np.nan], "3 not finite"),
        ([3 + 4j, 1, 1j], "1 to 5 in modulus"),
        ([True, False, True], "0 to 1"),
        (np.zeros((0, 3)), "none"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_field_shows_its_range(values, shown):
    assert Page(ift.Field(ift.RGSpace(3), values)).facts["values"] == shown


def test_an_operator_shows_its_formula_and_its_spaces():
    R, N, _ = measurement(ift.RGSpace((4, 4)))
    facts = Page(R.adjoint @ (N + ift.Identity(R.target))).facts
    assert facts["formula"] == "Mask.adjoint @ (Noise + Identity)"
    assert (facts["from"], facts["to"]) == (repr(R.target), repr(R.domain))


@given(st.sampled_from(["<script>x</script>", "</td>&amp;", "$a$"]), st.text("<>&\"'a/ "))
def test_names_stay_text(start, rest):
    page = Page(ift.Unknown(start + rest) + ift.Unknown("other"))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.facts[f"unknown {start + rest!r}"] == "one number"


def test_a_nested_run_shows_its_evidence_and_its_parameters():
    result = ift.nested_sample(
        lambda x: -0.5 * x[:, 0] ** 2, lambda u: 10 * u - 5, 1,
        vectorized=True, names=["<b>"], n_live=50, rng=0,
    )  # fmt: skip
    page = Page(result)
    assert "b" not in page.tags
    assert float(page.facts["ln Z"].split()[0]) == pytest.approx(np.log(2 * np.pi) / 2 - 2.303, 0.1)
    assert float(next(row for row in page.rows if row[0] == "<b>")[2]) == pytest.approx(1, 0.1)


def test_showing_a_posterior_solves_nothing():
    space, calls = ift.RGSpace(8), []

    def watched(x):
        calls.append(x)
        return x

    R = ift.FunctionOperator(space, ift.DataSpace(8), watched, watched)
    posterior = ift.WienerFilter(R, ift.Noise(R.target, 1), covariance(space)).posterior(np.ones(8))
    calls.clear()
    assert "not computed" in repr(posterior)
    assert Page(posterior).facts[".mean"] == "computed when asked for"
    assert not calls
    highest = posterior.mean.values.max()
    assert calls
    assert Page(posterior).facts[".mean"].endswith(f"{highest:.5g}")


def test_detections_show_their_first_rows():
    space = ift.RGSpace(1000, 1.0)
    peaks = 20 * np.exp(-0.5 * ((space.coordinates()[0] % 40 - 20) / 2) ** 2)
    page = Page(ift.SourceDetector(space, 1.0, amplitude=(5, 30), radius=2).posterior(peaks))
    assert page.facts[".catalog"] == "25 rows"
    assert page.rows[-1] == ["and 5 more"]


@pytest.mark.parametrize("name", ["image", "healpix", "sphere×energy"])
def test_an_empty_batch_passes_through_operators_and_is_refused_elsewhere(name):
    R, N, S = measurement(SPACES[name])
    nothing = S.sample(0, 0)
    assert ift.WienerFilter(R, N, S)(R(S(nothing))).values.shape == (0, *S.domain.shape)
    with pytest.raises(ValueError, match="the batch is empty"):
        nothing.power_spectrum()
    with pytest.raises(ValueError, match="the batch is empty"):
        ift.WienerFilter(R, N, S).posterior(R(nothing))


@pytest.mark.parametrize("name", ift.__all__)
def test_an_editor_can_read_every_public_signature(name):
    """Python evaluates annotations for this, so none may name what only a type checker imports."""
    thing = getattr(ift, name)
    members = [thing, *(member for _, member in inspect.getmembers(thing, inspect.isfunction))]
    for function in filter(inspect.isfunction, members):
        assert len(inspect.signature(function).parameters) >= function.__code__.co_argcount - 1
