"""The Riccati solver and the linear algebra under it, as kernels."""
