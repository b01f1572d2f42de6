"""Files and Python calls in, IR out. One module a format."""
