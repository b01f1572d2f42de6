"""From each level of the IR to the next: planning, writing out, scheduling and generating kernels."""
