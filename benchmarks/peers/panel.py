"""python panel.py FILE FORMULA CLUSTER REPEAT: as panel.R, for pyfixest."""

import os
import sys
import timeit
import warnings

import polars as pl
import pyfixest

if __name__ == "__main__":
    path, formula, cluster, repeat = sys.argv[1:]
    warnings.simplefilter("ignore")
    data = pl.read_csv(path, infer_schema_length=100_000).to_pandas()
    vcov = {"CRV1": cluster} if cluster else "iid"
    pyfixest.feols("Y ~ X1 | f1 + f2", pyfixest.get_data(), vcov={"CRV1": "f1"})
    print("ready", flush=True)
    times = timeit.repeat(
        lambda: pyfixest.feols(formula, data, vcov=vcov), number=1, repeat=int(repeat)
    )
    print(min(times), flush=True)
    os._exit(0)  # tearing down would count against the cap
