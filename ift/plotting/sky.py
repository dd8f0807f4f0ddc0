"""The sphere in Mollweide's projection, as seen from inside: longitude grows to the left."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.image import AxesImage
from matplotlib.patches import Ellipse

from ift.runtime import Array
from ift.spaces import Space

_WIDTH = 720


def draw_sky(
    axes: Axes, sphere: Space, values: Array, frame: str, colours: Colormap, norm: Normalize
) -> AxesImage:
    from healpy.projector import MollweideProj

    projection = MollweideProj(flipconv="astro", xsize=_WIDTH)
    x, y = projection.ij2xy()
    inside = ~np.ma.getmaskarray(x)
    theta, phi = projection.xy2ang(np.asarray(x)[inside], np.asarray(y)[inside])
    cells, weights, _ = sphere.stencil(np.column_stack([theta, phi]))
    nearest = np.take_along_axis(cells, weights.argmax(axis=1)[:, None], axis=1)[:, 0]
    picture = np.full(inside.shape, np.nan)
    picture[inside] = values.ravel()[nearest]
    image = axes.imshow(picture, colours, norm, origin="lower", extent=(-2, 2, -1, 1))
    image.set_clip_path(Ellipse((0, 0), 4, 2, transform=axes.transData))

    def project(longitude: Array | float, latitude: Array | float) -> tuple[Array, Array]:
        longitude, latitude = np.broadcast_arrays(longitude, latitude)
        return projection.ang2xy(longitude, latitude, lonlat=True)

    longitudes, latitudes = np.array([120, 60, 0, 300, 240]), np.arange(-60, 61, 30)
    style = {"color": "white", "lw": 0.4, "alpha": 0.5}
    for longitude in longitudes:
        axes.plot(*project(longitude, np.linspace(-90, 90, 91)), **style)  # type: ignore[arg-type]
    for latitude in latitudes:
        axes.plot(*project(np.array([-179.9, 179.9]), latitude), **style)  # type: ignore[arg-type]
    axes.set_xticks(project(longitudes, 0)[0], [f"{angle}°" for angle in longitudes])
    axes.set_yticks(project(0, latitudes)[1], [f"{angle}°" for angle in latitudes])
    axes.set(frame_on=False, xlim=(-2, 2), ylim=(-1, 1))
    names = f"{frame} longitude".strip(), f"{frame} latitude".strip()
    across, up = ("right ascension", "declination") if frame == "equatorial" else names
    axes.set(xlabel=f"{across} (along the equator)", ylabel=up)
    return image
