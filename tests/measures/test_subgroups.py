"""Subgroups of several columns, their differences and curves, and what is shared of them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import prognos as pg
from prognos.performance import evaluate

Y, QUICK = pg.Binary("y"), {"resamples": 0, "jobs": 1}


def patients(size=600):
    generator = np.random.default_rng(3)
    risk = expit(generator.normal(-1, 1, size))
    table = pd.DataFrame({"p": risk, "y": (generator.random(size) < risk).astype(int)})
    return table.assign(sex=np.where(table.index % 3, "F", "M"), ward=table.index % 4)


def test_each_of_several_columns_is_taken_in_turn_and_printed():
    data = patients()
    result = pg.validate(data, Y, "p", by=["sex", "ward"], thresholds=0.3, **QUICK)
    men = pg.validate(data[data.sex == "M"], Y, "p", thresholds=0.3, **QUICK)
    assert list(result.groups) == ["sex=F", "sex=M", *(f"ward={ward}" for ward in range(4))]
    assert result.groups["sex=M"] == men.estimates
    curve = result.table("subgroup_net_benefit").set_index("subgroup")
    assert curve.net_benefit["sex=M"] == pytest.approx(men["net_benefit"].value)
    assert repr(men["sensitivity"]) in repr(result) and "Differences between" in repr(result)
    [axes] = pg.plot(result, "subgroups_calibration").axes
    assert [line.get_label() for line in axes.lines] == ["Ideal", "sex = F", "sex = M"]
    assert len(pg.plot(result, "subgroups_decision_curve_2").axes) == 4


def test_a_difference_in_sensitivity_has_newcombes_limits():
    # Newcombe (1998), example (a): 56/70 against 48/80 gives 0.0524 to 0.3339.
    found = [1] * 56 + [0] * 14 + [1] * 48 + [0] * 32
    data = pd.DataFrame({"y": 1, "x": found, "group": ["a"] * 70 + ["b"] * 80})
    data = pd.concat([data, data.assign(y=0)], ignore_index=True)
    result = pg.validate(data, Y, pg.Score("x"), thresholds=1, by="group")
    row = result.table("subgroup_differences").set_index("measure").loc["sensitivity"]
    assert (row.group, row.reference) == ("a", "b")
    assert [row.difference, row.lower, row.upper] == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


def test_subgroups_that_share_their_clusters_are_not_taken_as_independent():
    data = patients(200)
    eyes = pd.concat([data.assign(eye="left"), data.assign(eye="right")]).reset_index(
        names="person"
    )
    result = pg.validate(eyes, Y, "p", by="eye", cluster="person", measures="auc", **QUICK)
    assert result.table("subgroup_differences").se[0] < 0.01 * result["auc", "left"].se


def test_many_subgroups_have_no_bootstrap_each(monkeypatch):
    sizes, bootstrap = [], evaluate.bootstrap_curve

    def counted(scored, options):
        sizes.append(scored.observed.size)
        return bootstrap(scored, options)

    monkeypatch.setattr(evaluate, "bootstrap_curve", counted)
    data = patients().assign(ward=lambda table: table.index % 21)
    result = pg.validate(data, Y, "p", by="ward", measures="ici", resamples=20, jobs=1)
    assert sizes == [600] and result["ici", 0].value > 0


def test_a_subgroup_with_few_positives_is_not_given_back():
    data = patients().assign(p=lambda table: table.p.mask(table.ward == 0, 0.05 + table.p / 10))
    data.loc[[0, 4], "p"] = 0.9
    shared = pg.validate(data, Y, "p", by="ward", thresholds=0.3, **QUICK).shared()
    hidden = {name for name, own in shared.groups.items() if own["ppv"].value is None}
    assert "0" in hidden and len(hidden) == 2
    differences = shared.tables["subgroup_differences"].query("measure == 'ppv'")
    assert not hidden & {*differences.group, *differences.reference}
    assert not hidden & set(shared.tables["subgroup_net_benefit"].subgroup)


def test_shared_decision_curves_step_by_five_patients_in_every_subgroup():
    shared = pg.validate(patients(), Y, "p", by="sex", **QUICK).shared()
    for _, curve in shared.table("subgroup_net_benefit").groupby("subgroup"):
        steps = np.diff(np.unique(curve.patients_above))
        assert len(steps) > 5 and steps.min() >= 5
