"""Calls of `np.fft`, for `test_numpy.py`."""

ALL, REAL, ONCE = "biufc", "biuf", "b"

ROWS = [
    ("np.fft.fft(x), np.fft.ifft(t, 37, 1, 'ortho')", ALL),
    ("np.fft.rfft(a, k + 5, norm='forward'), np.fft.ihfft(a, axis=0)", REAL),
    ("np.fft.irfft(a), np.fft.hfft(x, 9)", ALL),
    ("np.fft.fft2(t), np.fft.ifft2(a, (5,), (0,))", ALL),
    ("np.fft.fftn(v), np.fft.ifftn(t, (-1,), (1,))", ALL),
    ("np.fft.rfft2(a, (3,), (1,)), np.fft.rfftn(t, axes=(0,))", REAL),
    ("np.fft.irfft2(a, axes=(0,)), np.fft.irfftn(v, (7,), (0,))", ALL),
    ("np.fft.fft(e, axis=0)", ONCE),
    ("np.fft.rfft(v)", "c"),
    ("np.fft.fftfreq(k + 3, 0.1), np.fft.fftfreq(6), np.fft.rfftfreq(k + 5, d=2)", ONCE),
    ("np.fft.fftshift(t), np.fft.ifftshift(a, 0), np.fft.fftshift(t, (1, -1))", ALL),
]
