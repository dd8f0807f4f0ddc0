# %% [markdown]
# # 1. Volume weights, and why they matter
#
# A field, such as the temperature along a rod, has a value at every point. A computer holds it on
# finitely many cells, and how many is our choice, not nature's. So no answer may depend on that
# choice. This lesson shows where plain arrays break that rule, and how a *space* restores it.
#
# ## Spaces and fields
#
# `RGSpace(shape, distances)` is a regular grid. Here is a rod of 2 m in 8 cells of 0.25 m.

# %%
import matplotlib.pyplot as plt
import numpy as np

import ift

rod = ift.RGSpace(8, 0.25)
rod

# %% [markdown]
# A field is an array of values together with its space. Let the rod have a density of 3x² kg/m,
# so that its mass is ∫ 3x² dx = 8 kg.


# %%
def density_on(space):
    (x,) = space.coordinates()
    return ift.Field(space, 3 * x**2)


density_on(rod)

# %% [markdown]
# ## Sums depend on the grid, and integrals do not
#
# The sum of the values grows with the number of cells. The integral weights each value by the
# volume w of its cell, ∫ s dx ≈ Σ wᵢ sᵢ, and converges.

# %%
for cells in (8, 64, 512):
    density = density_on(ift.RGSpace(cells, 2 / cells))
    mass = density.integrate()
    print(f"{cells:4} cells: sum {density.values.sum():7.1f}, integral {mass:.4f}")

# %% [markdown]
# The same goes for the scalar product, `a.vdot(b)` = Σ w a b, and for `a.norm()`.
#
# On a regular grid a forgotten weight is only a wrong factor. Where cells differ in size, it
# changes the shape of the answer. A Gauss-Legendre grid on the sphere has as many cells in a short
# ring near the pole as in the long one at the equator.

# %%
sphere = ift.GLSpace(31)
axes = ift.plot(ift.Field(sphere, sphere.weights)).axes[0]
axes.set_title("The weights of a Gauss-Legendre grid")
axes.images[0].colorbar.set_label("area of a cell (sr)")
plt.show()

# %% [markdown]
# ## Adjoints
#
# A linear operator R maps fields to fields, or to data. Its adjoint R† is defined by
#
#     d.vdot(R(s)) = R†(d).vdot(s)    for every s and d.
#
# Scalar products hold weights, so R† is *not* the transposed matrix. Let R read the field at
# x = 0.7. Then the left side is d·s(0.7), and the right side can equal that only if R†(d) is d
# times a delta function: a spike that grows taller as the cells shrink, and keeps its area.

# %%
figure, axes = plt.subplots(layout="constrained")
for cells in (8, 32, 128):
    R = ift.Interpolation(ift.RGSpace(cells, 2 / cells), [0.7])
    spike = R.adjoint([1.0])
    label = f"{cells} cells, area {spike.integrate():.2f}"
    axes.stairs(spike.values, np.linspace(0, 2, cells + 1), label=label)
axes.set(xlabel="x (m)", ylabel="R†(1)  (1/m)")
axes.legend()
plt.show()

# %% [markdown]
# Every estimator in this course sends data back to the field through R†. With a plain transpose,
# the data would count for less on each finer grid. `ift` derives the weights of every adjoint by
# itself, so that you never write one.
#
# ## Exercises
#
# 1. Average cos²θ over `sphere`, once with `np.mean` and once with an integral. The right answer
#    is 1/3. Why is the other too high? (`theta, phi = sphere.coordinates()`.)
# 2. Check the definition of the adjoint for the last R above, with a random s. By what factor is
#    the transpose, `R.matrix().T`, wrong?
# 3. A wood of 100 m × 50 m has 0.02 trees per m². `ift.Exposure(space, 1.0)` turns a density into
#    the expected count in each cell. Compare the counts and their total on two grids.

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.** The plain mean gives the many small cells near the poles, where cos²θ is near 1, as much
# say as the large ones.

# %%
theta, phi = sphere.coordinates()
field = ift.Field(sphere, np.cos(theta) ** 2)
plain_mean, true_mean = np.mean(field.values), field.integrate() / sphere.volume
print(f"plain mean {plain_mean:.3f}, with weights {true_mean:.3f}")
assert np.isclose(true_mean, 1 / 3)
assert plain_mean > 0.45

# %% [markdown]
# **2.** The transpose is too small by the volume of a cell.

# %%
s = ift.Field(R.domain, np.random.default_rng(0).standard_normal(128))
d = ift.Field(R.target, [2.0])
assert np.isclose(d.vdot(R(s)), R.adjoint(d).vdot(s))
assert np.allclose(R.matrix().T @ d.values, R.adjoint(d).values * 2 / 128)

# %% [markdown]
# **3.** The count in a cell belongs to the grid. The density and the total belong to the wood,
# which is why `ift` infers densities.

# %%
for side in (10.0, 2.0):
    wood = ift.RGSpace((round(50 / side), round(100 / side)), side)  # in array order: y, then x
    counts = ift.Exposure(wood, 1.0)(0.02).values
    print(f"cells of {side:4} m: {counts[0, 0]:.2f} trees each, {counts.sum():.0f} in all")
    assert np.isclose(counts.sum(), 100)
