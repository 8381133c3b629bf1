"""Building blocks of compiled kernels: compilation, structs, SIMD vectors and random streams."""
