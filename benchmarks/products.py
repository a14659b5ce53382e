"""Each hand-written product for moments beside the same sums from BLAS, on one thread."""

import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_header, print_row
from betahat.numerics.products.blas import blas_sums, sliced_sums
from betahat.numerics.products.exact import exact_sums
from betahat.numerics.products.lanes import LANES
from betahat.numerics.products.narrow import narrow_sums


def lead(own, *rivals):
    """Return the best rival's time over ours. All take turns, so that noise falls on each alike."""
    times = {job: [] for job in (own, *rivals)}
    for _ in range(5):
        for job, taken in times.items():
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return min(min(times[job]) for job in rivals) / min(times[own])


def block(n, p, order):
    rng = np.random.default_rng(p)
    return np.asarray(rng.normal(size=(n, p)), order=order), rng.normal(size=(n, 1))


def plain_sums(X, shift):
    Z = X - shift
    return Z.T @ Z


def float64_lead(p, order):
    X, Y = block(max(2**20 // p, 4 * p), p, order)
    arguments = X, Y, None, None, np.zeros(p + 2)
    plain = partial(plain_sums, X, np.zeros(p))
    return lead(partial(narrow_sums, *arguments), partial(blas_sums, *arguments), plain)


def exact_lead(p, order):
    arguments = *block(4000, p, order), None, None
    return lead(partial(exact_sums, *arguments), partial(sliced_sums, *arguments))


def main():
    title = f"BLAS's time over ours, with {LANES} lanes"
    print_header(title, "Sums", "p", "Row-major", "Column-major")
    for p in (10, 50, 200, 500, 800, 1200):
        print_row("float64", str(p), *(f"{float64_lead(p, order):.2f}" for order in "CF"))
    for p in (5, 100):
        print_row("Double-double", str(p), *(f"{exact_lead(p, order):.1f}" for order in "CF"))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
