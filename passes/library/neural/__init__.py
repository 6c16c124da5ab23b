"""Operations of neural networks that NumPy lacks. Each also runs in CPython."""
