"""A script that prints the decimal logarithm of a gzipped UAI file's total weight, by cotengra's defaults and numpy."""

import gzip
import sys

import cotengra
import numpy as np

with gzip.open(sys.argv[1], "rt") as file:
    words = iter(file.read().split()[1:])
sizes = [int(next(words)) for _ in range(int(next(words)))]
scopes = [[int(next(words)) for _ in range(int(next(words)))] for _ in range(int(next(words)))]
tables = [
    np.array([float(next(words)) for _ in range(int(next(words)))]).reshape([sizes[variable] for variable in scope])
    for scope in scopes
]
mantissa, exponent = cotengra.array_contract(tables, scopes, output=(), strip_exponent=True)
print(np.log10(mantissa) + exponent)
