"""The discrete Fourier transform of each column of a matrix, in O(n log n) for every length."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim

# A pass costs its radix per element. Beyond this, a convolution is cheaper and more accurate.
MAX_RADIX = 31


def transform(columns: Any) -> Any:
    """Overwrites a dense complex128 matrix with its transform, and returns it."""
    n = rest = len(columns)
    while rest > 1 and _radix(rest) <= MAX_RADIX:
        rest //= _radix(rest)
    # Bluestein's way with a large prime factor is a convolution with a chirp. Both ways share one
    # call of `_stockham`, as each call is compiled anew.
    k = prim.iota(0 if rest == 1 else n)
    chirp = _roots(k * k % (2 * n), 2 * n)
    work = columns if rest == 1 else _chirped(columns, chirp)
    for stage in range(1 if rest == 1 else 2):
        work = _stockham(work if stage == 0 else _filtered(work))
    for row in range(n):
        for column in range(columns.shape[1]):
            found = work[row, column]
            columns[row, column] = found if rest == 1 else np.conjugate(found) * chirp[row]
    return columns


def _radix(n: Any) -> Any:
    if n % 4 == 0:
        return 4
    radix = 2
    while radix <= MAX_RADIX and n % radix != 0:
        radix += 1
    return radix


def _roots(k: Any, n: Any) -> Any:
    """exp(-2 pi i k / n) for 0 <= k < n. Whole quarter turns are taken out exactly."""
    quarters = (8 * k + n) // (2 * n)
    angle = (4 * k - quarters * n) / n * (np.pi / 2)
    root = np.cos(angle) - 1j * np.sin(angle)
    root = np.where((quarters & 1) != 0, root * -1j, root)
    return np.where((quarters & 2) != 0, -root, root)


def _stockham(columns: Any) -> Any:
    """Each pass splits every transform into shorter ones, interleaved so as to end in order."""
    n, count = columns.shape
    roots = _roots(prim.iota(n), n)
    source, target = columns.reshape(n * count), np.empty(n * count, complex)
    done = 1
    while done < n:
        radix = _radix(n // done)
        length, width = n // done // radix, done * count
        if radix == 4:
            _pass_of_four(source, target, roots, length, width, done)
        else:
            _pass_of_any(source, target, roots, length, width, done, radix)
        source, target, done = target, source, done * radix
    return source.reshape((n, count))


def _pass_of_four(x: Any, y: Any, roots: Any, length: Any, width: Any, done: Any) -> None:
    gap = length * width
    for group in range(length):
        first, second, third = roots[group * done], roots[2 * group * done], roots[3 * group * done]
        for lane in range(width):
            at, to = group * width + lane, 4 * group * width + lane
            a, b, c, d = x[at], x[at + gap], x[at + 2 * gap], x[at + 3 * gap]
            odd = b - d
            turned = complex(odd.imag, -odd.real)
            y[to] = (a + c) + (b + d)
            y[to + width] = ((a - c) + turned) * first
            y[to + 2 * width] = ((a + c) - (b + d)) * second
            y[to + 3 * width] = ((a - c) - turned) * third


def _pass_of_any(
    x: Any, y: Any, roots: Any, length: Any, width: Any, done: Any, radix: Any
) -> None:
    gap, step, n = length * width, length * done, len(roots)
    for group in range(length):
        for k in range(radix):
            twiddle = roots[group * k * done]
            for lane in range(width):
                at, turn = group * width + lane, 0
                total = x[at]
                for term in range(1, radix):
                    turn += k * step
                    turn -= n if turn >= n else 0
                    total += x[at + term * gap] * roots[turn]
                y[(radix * group + k) * width + lane] = total * twiddle


def _chirped(columns: Any, chirp: Any) -> Any:
    """The columns times the chirp, padded to a power of two, and the filter as one more column."""
    n, count = columns.shape
    size = 1
    while size < 2 * n - 1:
        size *= 2
    padded = np.zeros((size, count + 1), complex)
    for row in range(n):
        padded[row, count] = padded[-row, count] = np.conjugate(chirp[row])
        for column in range(count):
            padded[row, column] = columns[row, column] * chirp[row]
    return padded


def _filtered(spectra: Any) -> Any:
    """Conjugated, so that a forward transform inverts them."""
    size, count = len(spectra), spectra.shape[1] - 1
    product = np.empty((size, count), complex)
    for row in range(size):
        for column in range(count):
            product[row, column] = np.conjugate(spectra[row, column] * spectra[row, count]) / size
    return product
