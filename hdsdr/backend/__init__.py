"""Array namespaces, devices, input checks, and the kernels that the array API lacks."""
