"""Put `@jit` on plain NumPy code, check that the answer is the same, and look at the stages."""

import time

import numpy as np

import anfjit


@anfjit.jit
def cool(plate, tolerance):
    """Diffuse heat in place until it has settled. Returns the number of steps."""
    steps, change = 0, np.inf
    while change > tolerance:
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        flow = 0.2 * (around - 4 * plate[1:-1, 1:-1])
        change = np.abs(flow).max()
        plate[1:-1, 1:-1] += flow
        steps += 1
    return steps


def timed(function):
    plate = np.zeros((200, 200))
    plate[0] = 100.0
    start = time.perf_counter()
    steps = function(plate, 0.01)
    return plate, steps, time.perf_counter() - start


def main():
    print(cool.compile(np.zeros((200, 200)), 0.01))
    expected, steps, numpy_seconds = timed(cool.__wrapped__)
    plate, own_steps, seconds = timed(cool)
    if own_steps != steps or not np.array_equal(plate, expected):
        raise SystemExit("the answers differ")
    print(f"\n{steps} steps, and the same answer bit for bit")
    print(f"NumPy {numpy_seconds * 1e3:.0f} ms, anfjit {seconds * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
