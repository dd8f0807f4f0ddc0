"""Pictures of fields, posteriors, spectra, datasets and nested-sampling runs."""

from ift.plotting.figures import plot, posterior_panels
from ift.plotting.layout import compose
from ift.plotting.maps import map_panels
from ift.plotting.panel import Measured, Panel

__all__ = ["Measured", "Panel", "compose", "map_panels", "plot", "posterior_panels"]
