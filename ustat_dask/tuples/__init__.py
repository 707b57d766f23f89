"""What a kernel is, and the compiled loops over pairs of rows. The kernels are in `kernels`."""
