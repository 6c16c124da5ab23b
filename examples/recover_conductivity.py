"""Recover a plate's conductivity from its temperatures, through a solver that works in place."""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import anfjit

SIZE, STEPS = 40, 12


def diffuse(u, conductivity):
    for _ in range(STEPS):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += conductivity * (around - 4 * u[1:-1, 1:-1])
    return u


def misfit(unknowns, starts, measured):
    conductivity = unknowns.reshape(SIZE, SIZE)
    total = np.sum(np.diff(conductivity, axis=0) ** 2) + np.sum(np.diff(conductivity, axis=1) ** 2)
    for start, end in zip(starts, measured):
        total += 500 * np.sum((diffuse(start.copy(), conductivity) - end) ** 2)
    return total


def main(path="conductivity.png"):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    ring, spot = (np.hypot(x, y) - 0.6) / 0.15, np.hypot(x - 0.1, y) / 0.2
    truth = 0.05 + 0.12 * np.exp(-(ring**2)) - 0.04 * np.exp(-(spot**2))
    starts = rng.normal(size=(6, SIZE + 2, SIZE + 2))
    measured = np.array([diffuse(start.copy(), truth) for start in starts])
    measured += rng.normal(0, 0.001, measured.shape)

    fit = minimize(
        anfjit.value_and_grad(misfit),
        x0=np.full(SIZE * SIZE, 0.08),
        args=(starts, measured),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0.0, 0.24)] * (SIZE * SIZE),  # beyond 0.25 the solver is unstable
        options={"maxiter": 300},
    )
    found = fit.x.reshape(SIZE, SIZE)

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, field, title in zip(figure.subplots(1, 2), (truth, found), ("True", "Recovered")):
        image = axes.imshow(field, vmin=0, vmax=0.18)
        axes.set(title=f"{title} conductivity", xticks=[], yticks=[])
    figure.colorbar(image, ax=figure.axes)
    figure.savefig(path)
    error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
    print(f"{SIZE * SIZE} unknowns, {fit.nfev} gradients, error {error:.1%}; see {path}")
    return error


if __name__ == "__main__":
    main(*sys.argv[1:2])
