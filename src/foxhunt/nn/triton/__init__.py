"""Our own GPU kernels. Importing any of them needs jax-triton."""
