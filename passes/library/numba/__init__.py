"""What code that was written for Numba needs: signatures, ufuncs and Numba's arithmetic."""
