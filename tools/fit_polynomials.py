"""Fits the math library's polynomials, and rewrites its `coefficients.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

OUTPUT = Path(__file__).resolve().parent.parent / "backends/native/mathlib/coefficients.py"
SAMPLES = 400
LAWSON_STEPS = 150
mp.mp.dps = 70

Real = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """P approximates `function`; `weight` turns P's error into the final relative error."""

    name: str
    identity: str
    function: Real
    weight: Real
    interval: tuple[float, float]
    terms: dict[str, int]


def of_root(function: Real) -> Real:
    return lambda z: function(mp.sqrt(z))


def odd(name: str, function: Real, end: float, **terms: int) -> Fit:
    return Fit(
        name,
        f"{name}(x) = x + x**3 P(x**2)",
        of_root(lambda x: (function(x) - x) / x**3),
        of_root(lambda x: x**3 / function(x)),
        (0, end**2),
        terms,
    )


def erf_tail(end: float, **terms: int) -> Fit:
    return Fit(
        "erf_tail",
        "erf(1 + t) = 1 - P(t)**4",
        lambda t: mp.root(mp.erfc(1 + t), 4),
        lambda t: 4 * mp.erfc(1 + t) ** 0.75 / mp.erf(1 + t),
        (0, end),
        terms,
    )


HALF_LN2 = 0.3467
LOG_RATIO = 0.17158**2  # the largest s**2, where s = (m - 1) / (m + 1)
QUARTER_PI = 0.795  # with room for a quadrant that was rounded the other way

FITS = [
    Fit(
        "exp",
        "expm1(r) = r + r**2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-HALF_LN2, HALF_LN2),
        {"f32": 5, "f64": 11},
    ),
    Fit(
        "exp2",
        "2**r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        (-0.5, 0.5),
        {"f32": 6, "f64": 11},
    ),
    Fit(
        "exp2_short",
        "2**r = 1 + r P(r), for a float32 result",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        (-0.5, 0.5),
        {"f64": 6},
    ),
    Fit(
        "log",
        "log1p(f) = f + f**2 P(f)",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        (-0.2929, 0.4143),
        {"f32": 9},
    ),
    Fit(
        "log",
        "2 atanh(s) = 2 s + s**3 P(s**2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        (0, LOG_RATIO),
        {"f64": 7},
    ),
    Fit(
        "log_long",
        "2 atanh(s) = 2 s + 2/3 s**3 + s**5 P(s**2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z**2 / 2,
        (0, LOG_RATIO),
        {"f64": 7},
    ),
    Fit(
        "log2_short",
        "2 atanh(s) / log(2) = s P(s**2), for a float32 result",
        of_root(lambda s: 2 * mp.atanh(s) / mp.ln2 / s),
        lambda z: mp.ln2 / 2,
        (0, LOG_RATIO),
        {"f64": 5},
    ),
    odd("sin", mp.sin, QUARTER_PI, f32=3, f64=6),
    Fit(
        "cos",
        "cos(x) = 1 + x**2 P(x**2)",
        of_root(lambda x: (mp.cos(x) - 1) / x**2),
        of_root(lambda x: x**2 / mp.cos(x)),
        (0, QUARTER_PI**2),
        {"f32": 4, "f64": 7},
    ),
    odd("arcsin", mp.asin, 0.5, f32=5, f64=12),
    odd("arctan", mp.atan, 0.5, f32=5, f64=12),
    Fit(
        "erf",
        "erf(x) = x + x P(x**2)",
        of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)),
        (0, 1),
        {"f32": 7, "f64": 12},
    ),
    erf_tail(3, f32=9),
    erf_tail(5, f64=21),
    Fit(
        "inverse_cbrt",
        "m**(-1/3) = P(m)",
        lambda m: 1 / mp.cbrt(m),
        mp.cbrt,
        (0.7071, 1.4143),
        {"f32": 5, "f64": 5},
    ),
]

CONSTANTS = {"PI": mp.pi, "LN2": mp.ln2, "LN10": mp.ln10}


def minimax(basis: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Minimise the largest error by Lawson's reweighted least squares."""
    norms = np.linalg.norm(basis, axis=0)
    basis = basis / norms
    emphasis = np.ones(len(residual))
    for _ in range(LAWSON_STEPS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], residual * root)[0]
        emphasis *= np.abs(basis @ solution - residual)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution / norms


def solve(fit: Fit, dtype: str) -> tuple[list[float], float]:
    """Return the coefficients, lowest first, and the base 2 logarithm of their largest error."""
    low, high = fit.interval
    nodes = (1 - np.cos(np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES)) / 2
    points = [mp.mpf(x) for x in low + (high - low) * nodes]
    samples = [(x, fit.function(x), abs(fit.weight(x))) for x in points]
    terms = fit.terms[dtype]
    basis = np.array([[float(w * x**power) for power in range(terms)] for x, _, w in samples])
    coefficients = [mp.mpf(0)] * terms

    def residual() -> np.ndarray:
        def value(x: mp.mpf) -> mp.mpf:
            return mp.fsum(c * x**power for power, c in enumerate(coefficients))

        return np.array([float(w * (y - value(x))) for x, y, w in samples])

    def refine(first: int) -> None:
        # Only the correction is found in double precision, so the fit itself is finer than that.
        for power, step in enumerate(minimax(basis[:, first:], residual()), first):
            coefficients[power] += step

    refine(0)
    rounded = np.float32 if dtype == "f32" else np.float64
    for power in range(terms):
        # The higher coefficients make up for the rounding of the lower ones.
        refine(power)
        coefficients[power] = mp.mpf(float(rounded(float(coefficients[power]))))
    return [float(c) for c in coefficients], float(np.log2(np.abs(residual()).max()))


def main() -> None:
    lines = ['"""Constants and polynomials, as written by `tools/fit_polynomials.py`."""', ""]
    lines += ["from fractions import Fraction", ""]
    lines += [f'{name} = Fraction("{mp.nstr(+value, 60)}")' for name, value in CONSTANTS.items()]
    lines += ["", "# The lowest power comes first."]
    lines += ["POLYNOMIALS: dict[tuple[str, str], tuple[float, ...]] = {"]
    for fit in FITS:
        for dtype in fit.terms:
            coefficients, error = solve(fit, dtype)
            lines.append(f"    # {fit.identity}; relative error 2**{error:.1f}")
            lines.append(f'    ("{fit.name}", "{dtype}"): (')
            lines += [f"        {c!r}," for c in coefficients]
            lines.append("    ),")
    OUTPUT.write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
