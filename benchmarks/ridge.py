"""Tuned ridge beside glmnet, adelie and scikit-learn, and `compare` beside its three fits.

    python -m benchmarks.ridge [folds] [defaults] [simulated] [compare] [NAME ...]

The names of real data sets narrow the first two sections. docs/benchmarks.md has the method.
"""

import sys

import numpy as np
from sklearn.linear_model import RidgeCV

import betahat as bh
from benchmarks import lasso, problems
from benchmarks.real_data import DATA_SETS, folds_for
from benchmarks.timing import best_time, duration, geometric_mean, print_header, print_row, race

SHAPES = [(442, 64), (100_000, 200), (5000, 1000), (2000, 2000), (500, 20_000), (200, 50_000)]
TALL_SHAPES = [(1_000_000, 20), (100_000, 200)]
TALL_SETS = ["wages", "voters", "ridership", "ames"]


def real_problems(names):
    return (lasso.real(name, *DATA_SETS[name].load(), 0.0, tuned=True) for name in names)


def time_betahat(problem, **options):
    bh.ridge(problem.X, problem.y, **options)  # compile
    seconds, fit = best_time(lambda: bh.ridge(problem.X, problem.y, **options), 0.5)
    return lasso.outcome_of(problem, seconds, fit.cv.mean.min())


def on_the_same_folds(names):
    print_header(
        "Ridge tuned on real data, on the same folds", "Data", *lasso.PEERS, "betahat", "Lead"
    )
    leads = []
    for problem in real_problems(names):
        peers = lasso.time_peers(problem).values()
        ours = time_betahat(problem, folds=folds_for(len(problem.y)))
        leads.append(min(peers).seconds / ours.seconds)
        print_row(problem.name, *(each.cell for each in (*peers, ours)), f"{leads[-1]:.1f}×")
    print_mean(leads)


def by_leave_one_out(names):
    """Leave out the sets on which betahat takes folds, which are those of the table above."""
    print_header("Ridge tuned on real data, by leave-one-out", "Data", "RidgeCV", "betahat", "Lead")
    leads = []
    for problem in real_problems(names):
        if bh.ridge(problem.X, problem.y).cv.folds:
            continue
        X = problem.scaled if isinstance(problem.scaled, np.ndarray) else problem.scaled.toarray()
        seconds, tuner = best_time(lambda X=X, y=problem.y: RidgeCV().fit(X, y), 0.5)
        peer, ours = lasso.outcome_of(problem, seconds, -tuner.best_score_), time_betahat(problem)
        leads.append(peer.seconds / ours.seconds)
        print_row(problem.name, peer.cell, ours.cell, f"{leads[-1]:.1f}×")
    print_mean(leads)


def simulated(names):
    print_header("Ridge tuned on simulated data", "Shape", "betahat", "RidgeCV", "Lead")
    print_mean([on_one_grid(n, p) for n, p in SHAPES])


def on_one_grid(n, p):
    X, y = problems.regression(n, p)
    lams = np.geomspace(1e3, 1e-3, 100) * n
    times, answers = race(
        {
            "betahat": lambda: bh.ridge(X, y, lams=lams, loss="sum", standardize=False).coef,
            "RidgeCV": lambda: RidgeCV(lams).fit(X, y).coef_,
        }
    )
    problems.check_agreement(answers, 1e-4)
    lead = times["RidgeCV"] / times["betahat"]
    print_row(f"{n:,} × {p:,}", *map(duration, times.values()), f"{lead:.1f}×")
    return lead


def comparisons(names):
    print_header("`compare`", "Data", "ols", "ridge", "lasso", "compare", "Times the three")
    for n, p in TALL_SHAPES:
        one_comparison(f"{n:,} × {p:,}", *problems.regression(n, p))
    for name in TALL_SETS:
        one_comparison(name, *DATA_SETS[name].load())


def one_comparison(name, X, y):
    jobs = [
        lambda: bh.ols(X, y),
        lambda: bh.ridge(X, y, folds=10),
        lambda: bh.lasso(X, y),
        lambda: bh.compare(X, y),
    ]
    bh.compare(X, y)  # compile
    *fits, whole = (best_time(job, 0.5)[0] for job in jobs)
    print_row(name, *map(duration, (*fits, whole)), f"{whole / sum(fits):.1f}")


def print_mean(leads):
    if leads:
        print(f"\nGeometric mean of the lead: {geometric_mean(leads):.1f}×.")


SECTIONS = {
    "folds": on_the_same_folds,
    "defaults": by_leave_one_out,
    "simulated": simulated,
    "compare": comparisons,
}


def main(words=()):
    names = [word for word in words if word in DATA_SETS] or list(DATA_SETS)
    for section in [word for word in words if word not in DATA_SETS] or SECTIONS:
        SECTIONS[section](names)


if __name__ == "__main__":
    main(sys.argv[1:])
