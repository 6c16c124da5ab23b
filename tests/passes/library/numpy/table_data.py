"""Calls that make arrays of other data, which `test_dtypes.py` covers in depth."""

import array_api_strict

INPUTS = {
    "raw": lambda rng, dtype: rng.integers(0, 9, 6).astype(dtype).tobytes(),
    "tensor": lambda rng, _: array_api_strict.asarray(rng.integers(0, 9)),
}

ROWS = [
    ("np.frombuffer(raw, v.dtype), np.frombuffer(raw, v.dtype, 2, v.itemsize)", "iu"),
    ("np.from_dlpack(tensor) + v[0]", "iu"),
    ("np.datetime64('2024-02') + v * np.timedelta64(36, 'h')", "i"),
    ("np.float16(v[0]), np.float16(k) * v", "biu"),
]
