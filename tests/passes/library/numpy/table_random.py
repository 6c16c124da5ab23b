"""Random draws, for `test_numpy.py`, which also compares the generator's state afterwards."""

import numpy as np

REAL, FLOATS, ONCE = "biuf", "f", "b"

INPUTS = {
    "r": lambda *_: np.random.default_rng(5),
    "mt": lambda *_: np.random.Generator(np.random.MT19937(5)),
    "o": lambda *_: np.random.RandomState(5),
    "p": lambda *_: np.array([0.5, 0.0, 0.3, 0.2]),
}

ROWS = [
    ("r.random(), r.random((k, 3)), mt.random(3, np.float32), r.random(dtype='f'), r", ONCE),
    ("r.standard_normal(), r.standard_normal(k), r.standard_exponential(3, 'f')", ONCE),
    ("r.normal(), r.normal(a, k), mt.normal(v, 0.5, (2, 4)), r.uniform(-1, k, 3)", REAL),
    ("r.normal(0, -k)", ONCE),
    ("r.normal(v, 1, 3)", ONCE),
    ("r.laplace(), r.logistic(1, k), r.gumbel(size=2), r.lognormal(), r.exponential(p)", ONCE),
    ("r.rayleigh(), r.weibull(k), r.standard_gamma(0.5), r.gamma(k, 3), r.beta(k, 0.5)", ONCE),
    ("r.chisquare(k), r.standard_t(k, 2), r.pareto(k), r.standard_cauchy()", ONCE),
    ("r.poisson(k), r.poisson(p * 50), r.geometric(0.2), r.binomial(k * 90, p, (2, 4))", ONCE),
    ("r.negative_binomial(k, 0.3), r.zipf(k, 3), r.f(k, 5), r.power(k), r.wald(1, k, 2)", ONCE),
    ("r.vonmises(1, p), r.triangular(-1, p, k), r.multinomial(k * 50, p, (k, 2))", ONCE),
    ("r.triangular(k, 1, 3)", ONCE),
    (
        "r.dirichlet(p * 9, k), r.dirichlet(p / 9, 3), r.dirichlet([1, k])",
        ONCE,
    ),
    ("r.multivariate_normal(v[:2], [[k, 0.5], [0.5, 1]], (k, 3))", REAL),
    ("r.multivariate_normal(p, np.eye(4) + 0.5, method='cholesky')", ONCE),
    ("r.permuted(a), r.permuted(t, axis=1), r.permuted(t.transpose(1, 0, 2))", REAL),
    ("r.integers(9), r.integers(-k, 2**40, 3), r.integers(k, dtype=int), r.integers(i, 9)", ONCE),
    ("r.integers(1, size=9, dtype=a.dtype, endpoint=True), r.integers(2, dtype=a.dtype)", "biu"),
    ("r.integers(-100, 100, 7, a.dtype), mt.integers(-9, -k, dtype=a.dtype)", "iu"),
    ("r.integers(k, k)", ONCE),
    ("r.shuffle(x), r.shuffle(t, 1), r.permutation(k + 5), r.permutation(a, 1)", REAL),
    ("items = [1, 2, 3, k, 5]; r.shuffle(items); return items", ONCE),
    ("r.choice(9), r.choice(v), r.choice(a, (k, 2), axis=1), r.choice(v, 9, p=p)", REAL),
    ("r.choice(x, 9, False), r.choice(4, 3, False, p), r.choice(20000, 500, False)", FLOATS),
    ("np.random.default_rng(k).normal(size=3), np.random.default_rng(r).random()", ONCE),
    (
        "u = np.random.default_rng((2**40, k, 0, 7)); return u.integers(9, size=5), u.random()",
        ONCE,
    ),
    ("np.random.default_rng(-k).random()", ONCE),
    ("np.random.default_rng().random() == np.random.default_rng().random()", ONCE),
    ("r.choice(4, 4, False, p)", ONCE),
    ("r.random(); r.normal(size=3); return [r.random() - r.random() for _ in range(k)]", ONCE),
    ("r.noncentral_chisquare(k, p), r.noncentral_f(k, 3, 1), r.logseries(p)", ONCE),
    (
        "o.rand(), o.rand(k, 3), o.randn(3), o.random(k), o.random_sample(), o.standard_normal()",
        ONCE,
    ),
    ("o.normal(a, k), o.uniform(k, v, (2, 4)), o.lognormal(), o.exponential(p)", REAL),
    ("o.laplace(), o.logistic(1, k), o.gumbel(size=2), o.triangular(-1, p, k), o.poisson(k)", ONCE),
    ("o.rayleigh(), o.weibull(p), o.standard_exponential(3), o.pareto(k), o.power(k, 3)", ONCE),
    (
        "o.standard_gamma(p), o.standard_t(k, 2), o.f(k, 5), o.standard_cauchy(), o.wald(1, k, 9)",
        ONCE,
    ),
    ("o.noncentral_f(k, 3, p), o.negative_binomial(k, 0.3), o.dirichlet([1, k], 2)", ONCE),
    ("o.geometric(p + 0.1), o.zipf(k, 9), o.logseries(p + 0.4, (9, 4)), o.vonmises(1, p)", ONCE),
    ("o.binomial(k * 90, p), o.hypergeometric(9, 30, i + 10), o.multinomial(k, p)", ONCE),
    ("o.multivariate_normal(v[:2], [[k, 0.5], [0.5, 1]], (k, 3))", FLOATS),
    ("o.multivariate_normal([0, 0], [[1, k], [k, 1]], check_valid='raise')", ONCE),
    (
        "o.randint(k), o.randint(-k, 2**40, 3), o.randint(i, 9), o.randint(0, 2, 9, a.dtype)",
        "biu",
    ),
    (
        "o.shuffle(a), o.permutation(9), o.choice(v), o.choice(v, 9, p=p), o.choice(9, k, 0)",
        REAL,
    ),
    (
        "np.random.seed(k), np.random.ranf(), np.random.sample(k), o.seed(k)",
        ONCE,
    ),
    ("o.set_state(np.random.RandomState(k).get_state())", ONCE),
]
