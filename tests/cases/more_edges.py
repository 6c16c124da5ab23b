"""More programs of the kinds in `mutation.py` and `edges.py`."""

import math

import numpy as np
from registry import case, rand

SCRATCH = np.zeros(3)


@case(lambda: (rand(40),))
def reverse_in_place_through_a_view(x):
    x[:] = x[::-1]
    x[::2], x[1::2] = x[1::2].copy(), x[::2].copy()


@case(lambda: (rand(30, 30),))
def rows_updated_from_rows_and_columns(a):
    a[1:] += a[:-1]
    a[:, 0] = a[0]
    a -= a[:, -1:]


@case(lambda: (rand(50), 3))
def value_taken_before_a_loop_of_writes(x, n):
    doubled = 2 * x
    for i in range(n):
        x[i] = -1.0
    return doubled + x


@case(lambda: (rand(20), 3))
def fresh_array_on_every_pass(x, n):
    kept = []
    for i in range(n):
        row = x * 2
        row[i] = 0.0
        kept.append(row)
    return kept


@case(lambda: (rand(20),))
def equal_expressions_are_separate_arrays(x):
    a, b = x + 1, x + 1
    return a, b, a, x * 1, x[1:], x[1:]


@case(lambda: (rand(3), 0))
def zero_passes_return_the_argument(x, n):
    for _ in range(n):
        x = x + 1
    return x


@case(lambda: (rand(3),))
def global_array_is_written(x):
    SCRATCH[:] = x
    SCRATCH[0] += 1
    return SCRATCH.copy()


def accumulate_into(total, x):
    total += x
    return total


@case(lambda: (rand(20),))
def one_helper_rebinds_a_number_and_mutates_an_array(x):
    number, array = 1.0, np.ones(20)
    return accumulate_into(number, x), accumulate_into(array, x) is not None, number, array


@case(lambda: (rand(20), rand(21)))
def write_before_a_shape_error_raises(x, y):
    x[0] = 5.0
    x + y
    x[1] = 6.0


@case(lambda: (np.arange(6), np.array([1.9, -1.9, 2.5])))
def assignment_casts_and_truncates(n, x):
    n[:3] = x
    n[3] = 7.9
    n[4:] = True


@case(lambda: (np.zeros(2, np.int8), 200))
def element_out_of_range_raises(x, value):
    x[0] = value - 100
    x[1] = value


@case(lambda: (np.zeros(2, np.int64),))
def nan_into_an_integer_raises(x):
    x[0] = math.nan


@case(lambda: (rand(10), 8, 2, -3))
def slices_with_run_time_steps(x, start, stop, step):
    return x[start:stop:step], x[stop:start:step], x[::step][1:], x[-99:99:-step]


@case(lambda: (rand(4), 0))
def zero_step_raises(x, step):
    return x[::step]


@case(lambda: (rand(3, 40), 1, 2))
def run_time_extent_of_one_broadcasts(a, start, stop):
    return a[start:stop] + a, a[:, start:stop] * a


@case(lambda: (-7, 3))
def shifts_and_powers_of_python_ints(a, k):
    return a >> k, a << k, a >> 70, a**k, 2**-k, (-2) ** 63, True + True, ~a & 0xFF, -True


@case(lambda: (1, -1))
def negative_shift_raises(a, k):
    return a << k


@case(lambda: (np.array([2, 3]), -1))
def integer_array_to_a_negative_power_raises(n, k):
    return n**k


@case(lambda: (0.0, -1.0))
def zero_to_a_negative_power_raises(x, y):
    return x**y


@case(lambda: (1e200,))
def python_float_power_overflow_raises(x):
    return x**2


@case(lambda: (1.5 - 2j, 0.5))
def complex_scalars(z, x):
    return z * z - x, z + 1, -z, z == z, z.conjugate(), z * np.float64(x), complex(x, -x).imag


@case(lambda: (1 + 1j, 0j))
def complex_division_by_zero_raises(a, b):
    return a / b


@case(lambda: (2**53 + 1, 2.0**53))
def large_int_meets_float(n, x):
    return n == x, n > x, n / 3, float(n), int(x) + 1, n - x


@case(lambda: (np.array([True, False, True]),))
def booleans_add_as_or(flags):
    return flags + flags, flags * 2, flags.sum(), ~flags, flags[0] + flags[2], flags[0] + 1


@case(lambda: (rand(2),))
def truth_of_an_array_raises(x):
    return 1 if x > 0 else 0


@case(lambda: (rand(3),))
def deleted_variable_raises(x):
    y = x + 1
    del y
    return y


@case(lambda: (0, 5))
def loop_variable_after_an_empty_range(n, i):
    for i in range(n):
        pass
    return i


@case(lambda: (np.array([1, 2, 3], np.int32),))
def python_int_meets_numpy_ints(x):
    total, best = 0, 0
    for value in x:
        total += value
        best = max(best, value)
    return total, best, total / 2, x[best - 1]


@case(lambda: (rand(3), 2, 5))
def finally_updates_what_nothing_reads_later(x, n, index):
    view = x[1:]
    try:
        for _ in range(n):
            view = view[::-1]
        x[index] = 0.0
    finally:
        view *= 2
