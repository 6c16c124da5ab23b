"""`np.random`, `RandomState` and `random`: the same stream, and the same state afterwards.

`table_random.py` has a row for each of NumPy's distributions.
"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import scipy.stats
from numpy.random import RandomState, rand

import anfjit
from support.compare import assert_matches, assert_same_outcome

BACKENDS = pytest.mark.parametrize("pipeline", ["vm", "native"])
SHARED = RandomState()


@pytest.fixture(autouse=True)
def restored_globals():
    bits = np.random.get_bit_generator()
    yield
    np.random.set_bit_generator(bits)


def seeded(*arguments):
    """The global generators come last, so that their states are compared too."""

    def make():
        np.random.seed(5), random.seed(5), SHARED.seed(5)
        return arguments

    return make


def states():
    return np.random.get_state(False), random.getstate(), SHARED.get_state()


def assert_same_draws(function, compiled, make_args):
    def followed(call):
        def run(*arguments):
            try:
                return call(*arguments), states()
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                return type(error), states()

        return run

    assert_same_outcome(followed(function), followed(compiled), make_args)


def check(function, pipeline, *cases, strict=True):
    compiled = anfjit.jit(function, pipeline, strict=strict)
    for arguments in cases or [()]:
        assert_same_draws(function, compiled, seeded(*arguments))


def every_way_in(count, draw):
    total = 0.0
    for _ in range(count):
        total += rand() + np.random.randn() * np.random.randint(7) + SHARED.randn() + draw()
        total += random.random() + random.gauss(0, 1) * random.randint(1, 6)
    return total, np.random.randint(-5, 2**40), 1 / (count - 3)


@BACKENDS
def test_the_global_states_go_on_from_compiled_code_also_after_an_exception(pipeline):
    check(every_way_in, pipeline, *((count, np.random.ranf) for count in (301, 3, 0)))


@BACKENDS
def test_another_bit_generator_needs_no_new_code(pipeline):
    def draws():
        return np.random.randn(3), np.random.randint(9), rand(), np.random.seed(1), rand()

    def on(bits):
        return lambda: np.random.set_bit_generator(bits(3)) or ()

    compiled = anfjit.jit(draws, pipeline, strict=True)
    for bits in np.random.MT19937, np.random.PCG64, np.random.Philox, np.random.MT19937:
        assert_same_draws(draws, compiled, on(bits))


class Walker:
    def __init__(self, rng, coin):
        self.rng, self.coin, self.at = rng, coin, 0.0


def walk(walkers, seed):
    walkers.append(Walker(RandomState(seed), random.Random(str(seed))))
    for walker in walkers * 3:
        if walker.rng and isinstance(walker.rng, RandomState):
            walker.at += walker.rng.randn() * walker.coin.choice([-1, 1])
    return walkers[0].rng, walkers[-1].coin


@BACKENDS
def test_generators_may_be_held_shared_made_and_returned(pipeline):
    def crowd():
        rngs, coin = [RandomState(seed) for seed in range(12)], random.Random(1)
        return [Walker(rng, coin) for rng in rngs + rngs[:2]], 7

    assert_matches(walk, crowd, pipeline)


@BACKENDS
def test_a_state_can_be_saved_and_set(pipeline):
    def twice(seed):
        SHARED.seed([seed, 2]), random.seed(seed + 0.5)
        np.random.randn(), random.gauss(0, 1)
        ours, pythons = np.random.get_state(), random.getstate()
        first = np.random.randn(2), random.gauss(0, 1), random.random()
        np.random.set_state(ours), random.setstate(pythons)
        return first, ours, pythons

    check(twice, pipeline, (1,), (-1,))


@BACKENDS
@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_call_that_overflows_draws_once(pipeline):
    def grow(count):
        product = 1
        for _ in range(count):
            product *= np.random.randint(2, 99) + random.randrange(9) + int(SHARED.randn() > 0)
        return product + random.getrandbits(count)

    check(grow, pipeline, (3,), (41,), (70,), strict=False)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_python_may_draw_between_compiled_parts():
    def mixed(count):
        before = sum([np.random.randn() + random.random() for _ in range(count)])
        between = scipy.stats.norm.rvs(), random.randbytes(3)
        return before, between, [np.random.randn() for _ in range(count)]

    check(mixed, "native", (301,), strict=False)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_mock_or_a_subclass_has_its_own_say():
    class Loaded(random.Random):
        def random(self):
            return 0.75

    toss, rng = anfjit.jit(lambda rng: rng.uniform(0, 2) + random.random()), random.Random(1)
    for _ in range(3):
        toss(rng)
    with mock.patch.object(rng, "random", lambda: 0.25), mock.patch("random.random", lambda: 1):
        assert (toss(rng), toss(Loaded())) == (1.5, 2.5)


def test_a_loop_that_draws_stays_in_order_even_under_prange():
    def noisy(x):
        for i in anfjit.prange(len(x)):
            x[i] = np.exp(x[i]) // 9 + np.random.rand() - random.random()
        return x

    compiled = anfjit.jit(noisy, strict=True)
    assert_same_draws(noisy, compiled, lambda: seeded(np.zeros(100_000))())
    assert "draws random numbers" in str(compiled.explain(np.zeros(100_000)))


@pytest.mark.parametrize("cls", [RandomState, random.Random])
def test_threads_share_out_one_stream(cls):
    def draws(rng, count):
        return [rng.random() for _ in range(count)]

    compiled, rng, count = anfjit.jit(draws, strict=True), cls(1), 200_000
    compiled(rng, 0)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda run: run(rng, count), [compiled, draws, compiled]))
    assert np.array_equal(np.sort(parts, None), np.sort(draws(cls(1), 3 * count)))


@BACKENDS
def test_pythons_integers_and_sequences(pipeline):
    def picks(k):
        deck, wide = list(range(30)), random.randint(-sys.maxsize - 1, sys.maxsize)
        random.shuffle(deck)
        hands = random.sample(deck, k), random.sample(range(10**12), k), random.sample("abcdef", k)
        chosen = random.choices(deck, k=3), random.choices("ab", [1, k], k=9), random.choice("abc")
        return deck, wide, hands, chosen, random.randrange(99, 1, -k), random.getrandbits(9 * k)

    check(picks, pipeline, (2,), (6,), (0,), (-1,))


PAIRS = [(a, b) for a in (0.3, 1.0, 5.5, 0.0, 1e-3) for b in (0.5, 40.0, 1e-6, 0.0)]


@BACKENDS
def test_pythons_variates(pipeline):
    def variates(a, b):
        drawn = []
        for _ in range(20):
            drawn += [random.uniform(a, b), random.triangular(a, b, 1), random.normalvariate(a, b)]
            drawn += [random.lognormvariate(a, b), random.vonmisesvariate(a, b)]
            drawn += [random.expovariate(b), random.gammavariate(a, b), random.paretovariate(b)]
            drawn += [random.weibullvariate(a, b)]
        return drawn

    check(variates, pipeline, *PAIRS)
    check(lambda a: random.betavariate(a, 0.5), pipeline, (2.0,), (1e-9,))


def test_each_branch_of_the_frozen_samplers():
    def reals(a, b):
        shapes = np.random.vonmises(a, b, 99), np.random.gamma(a, b, 99), np.random.beta(a, b, 99)
        return shapes, np.random.noncentral_chisquare(a, b, 99)

    def counts(n, p):
        some = np.random.binomial(n, p, 3000), np.random.multinomial(n, [0, p, 0, 1 - p], 9)
        return some, np.random.hypergeometric(n, 300, int(280 * p) + 1, 99)

    check(reals, "native", *PAIRS, (1e-3, 1e-3))
    check(counts, "native", *((n, p) for n in (0, 10, 900, 10**6) for p in (0.0, 0.02, 0.7, 1.0)))


def noisy_path(params):
    np.random.seed(0), random.seed(0)
    x = np.random.lognormal(params[0], params[1]) + np.random.gamma(2.5, params[1])
    for _ in range(5):
        x += params[0] * x * np.random.normal(params[0], params[1], 2)[1] * 0.2
        x += random.gauss(params[0], params[1]) * np.random.uniform(params[0], 1)
    return x


@BACKENDS
@pytest.mark.parametrize("derivative", [anfjit.grad, anfjit.jacobian])
def test_a_draw_differentiates_by_its_location_and_scale(derivative, pipeline):
    at = np.array([0.3, 0.2])
    slopes = [(noisy_path(at + h) - noisy_path(at - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    found = anfjit.jit(derivative(noisy_path), pipeline, strict=True)(at)
    np.testing.assert_allclose(found, slopes, rtol=1e-6)


@BACKENDS
@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_gradient_that_starts_over_draws_once(pipeline):
    def loss(x):
        return x * np.random.exponential() * scipy.stats.norm.rvs() * np.random.randn()

    gradient = anfjit.jit(anfjit.grad(loss), pipeline)
    np.random.seed(1)
    found = gradient(1.0), rand()
    np.random.seed(1)
    assert found == pytest.approx((loss(1.0), rand()))
