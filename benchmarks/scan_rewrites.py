"""The loop workloads of speed_gradients.py, as a JAX user would rewrite them with `lax.scan`."""

from typing import Any

import jax.numpy as jnp
from jax import lax

PENDULUM_BOUND = 1.05  # steps that the scan runs, over those that the loop needs


def recurrent_loss(weights: Any, inputs: Any) -> Any:
    def step(hidden: Any, x: Any) -> Any:
        hidden = jnp.tanh(hidden @ weights + x)
        return hidden, jnp.mean(hidden**2)

    return lax.scan(step, jnp.zeros(inputs.shape[1:]), inputs)[1].sum()


def conductivity_misfit(conductivity: Any, start: Any, steps: int) -> Any:
    def step(u: Any, _: None) -> Any:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].add(conductivity * (around - 4 * u[1:-1, 1:-1])), None

    return jnp.sum((lax.scan(step, start, length=steps)[0] - 0.5) ** 2)


def pendulum_rest(params: Any, dt: Any, steps: int) -> Any:
    """A `while_loop` has no reverse derivative, so the state is frozen once the test fails."""

    def step(state: Any, _: None) -> Any:
        angle, speed, travelled = state
        speed = speed - dt * (params[0] * jnp.sin(angle) + params[1] * speed)
        moved = angle + dt * speed, speed, travelled + dt * jnp.abs(speed)
        return tuple(jnp.where(travelled < 100.0, new, old) for new, old in zip(moved, state)), None

    angle, speed, _ = lax.scan(step, (1.0, 0.0, 0.0), length=int(PENDULUM_BOUND * steps))[0]
    return angle**2 + speed**2


def soft_alignment(a: Any, b: Any) -> Any:
    def row(above: Any, x: Any) -> Any:
        def cell(left: Any, given: Any) -> Any:
            corner, up, y = given
            low = jnp.minimum(jnp.minimum(corner, up), left)
            mass = sum(jnp.exp(10 * (low - cost)) for cost in (corner, up, left))
            cost = (x - y) ** 2 + low - 0.1 * jnp.log(mass)
            return cost, cost

        costs = lax.scan(cell, 1e3, (above[:-1], above[1:], b))[1]
        return jnp.concatenate((jnp.array([1e3]), costs)), None

    return lax.scan(row, jnp.full(len(b) + 1, 1e3).at[0].set(0.0), a)[0][-1]
