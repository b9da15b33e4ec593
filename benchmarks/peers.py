"""The peers. Each gives the CPU milliseconds of one unit of work, or None if it is absent."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def in_r(name, repeats):
    """One of peers.R, run by $RSCRIPT or the Rscript on the PATH."""

    def milliseconds(data):
        if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
            return None
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "data.csv", index=False)
            command = [rscript, Path(__file__).with_name("peers.R"), name, path, str(repeats)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print(f"R could not run {name}: {done.stderr[-300:]}", file=sys.stderr)
            return None
        return float(done.stdout.split()[-1])

    return milliseconds


def scikit_learn_loop(data, repeats=40):
    """Per resample: a warm refit on the rows drawn, two AUCs and the calibration slope."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    x, y = data.filter(regex="^x").to_numpy(), data.y.to_numpy()
    x = np.ascontiguousarray((x - x.mean(axis=0)) / x.std(axis=0))
    settings = {"C": np.inf, "solver": "newton-cholesky", "tol": 1e-8}
    model, rng = LogisticRegression(warm_start=True, **settings).fit(x, y), np.random.default_rng(1)
    began = time.process_time()
    for _ in range(repeats):
        counts = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
        drawn = counts > 0
        model.fit(x[drawn], y[drawn], sample_weight=counts[drawn])
        linear = x @ model.coef_[0] + model.intercept_
        roc_auc_score(y[drawn], linear[drawn], sample_weight=counts[drawn])
        roc_auc_score(y, linear)
        LogisticRegression(**settings).fit(linear[:, None], y)
    return 1000 * (time.process_time() - began) / repeats


def rust_survival_loop(data, repeats=40):
    """Per resample: a warm Cox refit on rows kept in time order, two Cs and the slope."""
    try:
        from survival import core
        from survival.regression import coxph_fit
    except ImportError:
        print("The peer of w3 needs: pip install survival", file=sys.stderr)
        return None

    data, rng = data.sort_values("time"), np.random.default_rng(1)
    times, events = data.time.to_numpy(float), data.status.to_numpy(np.int32)
    x = np.ascontiguousarray(data.filter(regex="^x"))
    start = coxph_fit(times, events, x).coefficients
    began = time.process_time()
    for _ in range(repeats):
        drawn = np.sort(rng.integers(len(x), size=len(x)))
        linear = x @ coxph_fit(times[drawn], events[drawn], x[drawn], init=start).coefficients
        for rows in (drawn, slice(None)):
            followed = core.SurvivalData(times[rows], events[rows])
            scores = core.CovariateMatrix(linear[rows], len(x), 1)
            core.concordancefit(followed, scores, reverse=True, std_err=False)
        coxph_fit(times, events, linear[:, None], init=[1.0])
    return 1000 * (time.process_time() - began) / repeats
