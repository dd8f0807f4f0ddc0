"""The iterative solution in the space of the white latent variables."""

from ift.runtime import Array, blas_threads
from ift.solvers.cg import MAX_ITERATIONS, Solution, conjugate_gradient
from ift.solvers.routes import Route, beside_error_bars
from ift.spaces.arrays import ArrayMap


class LatentRoute(Route):
    """Conjugate gradients on 1 + AᵀBᵀBA, which need to know nothing about the response."""

    _precondition: ArrayMap | None = None
    _most_steps = MAX_ITERATIONS

    def _solve(self, data: Array, tolerance: float, offset: Array | float) -> Solution:
        response = self.model.response
        latent = self._iterate(response.transpose(data), tolerance, offset)
        misfit = data - response.apply(latent.answer - offset)
        return Solution(misfit, latent.answer, latent.iterations)

    def propagate(self, source: Array, tolerance: float) -> Array:
        return self._iterate(source, tolerance, 0.0).answer

    @blas_threads()
    def _iterate(self, source: Array, tolerance: float, offset: Array | float) -> Solution:
        prior, response = self.model.prior, self.model.response

        def apply(latent: Array) -> tuple[Array, Array]:
            signal = prior.color(latent)
            return latent + prior.color_transpose(
                response.transpose(response.apply(signal))
            ), signal

        rhs = prior.color_transpose(source)
        is_settled = beside_error_bars(tolerance, min(response.size, prior.size), rhs)
        return conjugate_gradient(
            apply,
            rhs,
            tolerance,
            precondition=self._precondition,
            offset=offset,
            is_settled=is_settled,
            max_iterations=self._most_steps,
        )
