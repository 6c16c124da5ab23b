"""Fit the damping and stiffness of a simulated spring to noisy data, by Newton's method."""

import numpy as np
from scipy.optimize import minimize

import anfjit


def swing(parameters, steps):
    damping, stiffness = parameters
    position, speed, path = 1.0, 0.0, np.empty(steps)
    for step in range(steps):
        speed -= 0.01 * (stiffness * np.sin(position) + damping * speed)
        position += 0.01 * speed
        path[step] = position
    return path


def misfit(parameters, measured):
    return np.mean((swing(parameters, len(measured)) - measured) ** 2)


def main():
    truth = np.array([0.4, 6.0])
    measured = swing(truth, 800) + np.random.default_rng(0).normal(0, 0.02, 800)
    fit = minimize(
        anfjit.value_and_grad(misfit),
        x0=np.array([1.0, 5.0]),
        args=(measured,),
        jac=True,
        hess=anfjit.hessian(misfit),
        method="trust-exact",
    )
    print(f"true {truth}, found {fit.x.round(3)} in {fit.nit} steps")
    return truth, fit.x


if __name__ == "__main__":
    main()
