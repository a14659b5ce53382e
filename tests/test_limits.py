"""Input past a stated limit is refused before it costs time or memory."""

import subprocess
import sys

import pytest

CHILD = """
import resource, sys, tempfile
import numpy as np, polars as pl, scipy.sparse
import betahat as bh

ids = np.arange(300_000)
small = pl.DataFrame({{f"x{{j}}": np.arange(9.0) for j in range(600)}}).with_columns(y=1.0)
long = pl.DataFrame({{"y": ids * 1.0, "id": ids, "a": ids % 5000, "c": ids % 20_000}})
huge = tempfile.NamedTemporaryFile()
huge.truncate(3 * 2**30)
bh.ols("y ~ x1", small)

used = resource.getrusage(resource.RUSAGE_SELF)
seconds = int(used.ru_utime + used.ru_stime) + 20
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
data = int(next(x for x in open("/proc/self/status") if x.startswith("VmData")).split()[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (data + 2**30, data + 2**30))
for attempt in {attempts}:
    try:
        eval(attempt)
    except bh.BetahatError as error:
        print(error)
"""
ATTEMPTS = {
    "bh.ols('y ~ ' + 'x1 + ' * 100_000 + 'x2', small)": "200,000 characters",
    "bh.ols('y ~ ' + '(' * 50_000 + 'x1' + ')' * 50_000, small)": "nested more than 50",
    "bh.ols('y ~ I(' + '-' * 5000 + 'x1)', small)": "nested more than 50",
    "bh.ols('y ~ ' + '*'.join(small.columns[:60]), small)": "100,000 terms",
    "bh.ols('y ~ .^9', small)": "100,000 terms",
    "bh.ols('y ~ poly(x1, 1e9)', small)": "from 1 to 50",
    "bh.ols('y ~ C(id)', long)": "100,000 levels",
    "bh.lasso('y ~ C(a) * C(c)', long)": "1,000,000 columns",
    "bh.ols('y ~ C(c)', long)": "15,000 for cross-products",
    "bh.moments(np.ones((3, 40_000)), np.ones(3))": "15,000 for cross-products",
    "bh.ols(scipy.sparse.eye_array(40_000), np.ones(40_000))": "15,000 for cross-products",
    "bh.lasso('y ~ a', long, folds=10**12)": "limit of 100,000",
    "bh.simulate(bh.Population.linear(), n=10**12)": "500,000,000 numbers",
    "bh.ols('y ~ a', long).bootstrap(10**12)": "500,000,000 numbers",
    "bh.load(huge.name)": "2 GiB",
}


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_each_limit_is_refused_under_a_cap_on_memory_and_time():
    code = CHILD.format(attempts=list(ATTEMPTS))
    messages = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    for message, expected in zip(messages, ATTEMPTS.values(), strict=True):
        assert expected in message
