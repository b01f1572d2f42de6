"""Running kernels: the JIT, threads, and encoding evidence."""
