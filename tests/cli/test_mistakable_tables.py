"""Tables that could be mistaken for something else."""

from pathlib import Path

import ift


def test_plots_whose_counts_are_not_named_are_not_counted_as_individuals(run):
    rows = (f"{10 * (i % 4)},{10 * (i // 4)},{5 + i}" for i in range(12))
    Path("plots.csv").write_text("\n".join(["x,y,beetles", *rows]))
    assert "'beetles' with --value" in run("census", "plots.csv", "-o", "out", status=1).stderr
    assert ift.read_census("plots.csv", value="beetles", area=25).counts.values.sum() == 126
    orchard = ift.read_census("plots.csv", window=(-5, 35, -5, 25))
    assert orchard.of_individuals and orchard.counts.values.sum() == 12


def test_a_coordinate_does_not_stand_in_for_an_empty_column(run):
    Path("soil.csv").write_text("x,y,zinc\n" + "".join(f"{i},{i * i},\n" for i in range(9)))
    assert "'zinc' is empty" in run("reconstruct", "soil.csv", "-o", "out", status=1).stderr
    assert ift.read("soil.csv", value="y").values[-1] == 64
