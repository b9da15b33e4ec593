import numpy as np
import pandas as pd
import pytest
from r_answers import table

import prognos as pg
from prognos.data.columns import read_columns
from prognos.missing.imputer import Imputer
from prognos.missing.required_values import RequiredValues
from prognos.numerics.draws import stream


@pytest.fixture
def twelve():
    data = pd.DataFrame({"a": range(1, 13), "b": np.arange(2.0, 26, 2), "s": ["u", "v"] * 6})
    data.loc[0, "b"], data.loc[2, "s"] = np.nan, None
    return data


def correlated(size=1500, seed=1):
    random = np.random.default_rng(seed)
    z = random.normal(size=size)
    full = pd.DataFrame({"z": z, "x": z + random.normal(size=size)})
    full["flag"] = (2 * z + random.logistic(size=size) > 0).astype(float)
    full["stage"] = np.array(["I", "II", "III"])[np.digitize(z + random.normal(size=size), [-1, 1])]
    data = full.copy()
    for name in ("x", "flag", "stage"):
        data[name] = data[name].mask(random.random(size) < np.where(z > 0, 0.45, 0.15))
    return full, data


def assert_completes(frame, data):
    assert not frame.isna().any().any()
    assert frame.index.equals(data.index)
    assert ((frame.astype(object) == data.astype(object).fillna(0)) | data.isna()).all().all()


def test_columns_keep_their_types():
    data = pd.DataFrame(
        {
            "count": pd.array([1, 2, None, 4, 5, 3], dtype="Int64"),
            "truth": pd.array([True, None, False, True, False, True], dtype="boolean"),
            "level": pd.Categorical(["b", "a", None, "c", "a", "b"], ["c", "b", "a", "unused"]),
            "day": pd.to_datetime(["2020-01-01", None, *["2020-02-01", "2020-03-01"] * 2]),
        },
        index=[5, 5, 3, 2, 1, 0],
    )
    frame = pg.impute(data, m=1)[0]
    assert_completes(frame, data)
    assert frame.dtypes.equals(data.dtypes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"empty": np.nan}, {}, "'empty' cannot be imputed: it has no observed"),
        ({}, {"methods": {"b": "logistic"}}, "'b' has 11 different values"),
        ({}, {"methods": {"s": "linear"}}, "'s' has 2 levels"),
        ({}, {"methods": {"bb": "pmm"}}, "'bb'.*Did you mean 'b'"),
        ({"a": range(12)}, {"scales": {"a": "log"}}, "'a'.*log scale: row 1 has 0"),
        ({"site": ["A"] + ["B"] * 11}, {"by": "site"}, "'b' cannot be imputed where site is A"),
        ({}, {"methods": pd.Series({"b": "pmm"})}, "each method by its column"),
        ({}, {"scales": pd.Series({"b": "log"})}, "each scale by its column"),
        ({}, {"conditional": pd.Series({"b": "a > 0"})}, "each condition by its column"),
        ({}, {"m": 0}, "m must be a whole number"),
    ],
)
def test_refusals_name_the_column(twelve, change, options, message):
    with pytest.raises(pg.PrognosError, match=message):
        pg.impute(twelve.assign(**change), **options)


def test_imputed_values_follow_the_hidden_ones():
    full, data = correlated()
    frames = list(pg.impute(data, m=10))
    for name, code in [("x", float), ("flag", float), ("stage", len)]:
        missing = data[name].isna()
        hidden = full.loc[missing, name].map(code)
        drawn = [frame.loc[missing, name].map(code) for frame in frames]
        assert np.mean(drawn) == pytest.approx(hidden.mean(), abs=0.12 * hidden.std())
        assert np.std(drawn) == pytest.approx(hidden.std(), rel=0.08)
        related = np.mean([one.corr(full["z"]) for one in drawn])
        assert related == pytest.approx(hidden.corr(full["z"]), abs=0.08)


def test_the_seed_decides_and_neither_workers_nor_units_do():
    data = correlated(300)[1]
    first = pg.impute(data, m=3)[2]
    pd.testing.assert_frame_equal(pg.impute(data, m=4, jobs=2)[2], first)
    assert not pg.impute(data, m=3, seed=1)[2].equals(first)
    rescaled = pg.impute(data.assign(z=data["z"] * 1e9 + 1e10), m=3)[2]
    pd.testing.assert_frame_equal(rescaled.drop(columns="z"), first.drop(columns="z"))


def test_perfect_prediction_is_followed():
    data = pd.DataFrame({"sex": ["f", "m"] * 150, "pregnant": [1.0, 0.0] * 150})
    data.loc[:59, "pregnant"] = np.nan
    right = [(one["pregnant"] == (one["sex"] == "f"))[:60] for one in pg.impute(data, m=20)]
    assert np.mean(right) > 0.95


def test_all_tied_donors_serve():
    data = pd.DataFrame({"group": ["a", "b"] * 200, "x": np.arange(400.0)})
    data.loc[:199, "x"] = np.nan
    assert pg.impute(data, m=1)[0]["x"][:200].nunique() > 60


def test_cohorts_are_imputed_apart():
    data = pd.DataFrame({"site": ["A", "B"] * 20, "x": np.arange(40.0) + [0, 1000] * 20})
    data.loc[:9, "x"] = np.nan
    for frame in pg.impute(data, m=3, by="site"):
        assert ((frame["x"] >= 1000) == (frame["site"] == "B")).all()


def test_a_value_that_does_not_apply_stays_empty():
    random = np.random.default_rng(2)
    data = pd.DataFrame({"parous": [0.0, 1.0] * 60, "age": random.normal(30, 4, 120)})
    data["interval"] = pd.Series(random.gamma(4, size=120)).where(data["parous"] == 1)
    data.loc[:19, "parous"] = data.loc[10:39, "interval"] = np.nan
    imputations = pg.impute(data, m=4, conditional={"interval": "parous == 1"})
    for frame in imputations:
        assert frame["interval"][frame["parous"] == 1].notna().all()
        assert frame["interval"][(frame["parous"] == 0) & data["interval"].isna()].isna().all()
    assert imputations.table("missing_by_variable")["not_applicable"].tolist() == [0, 0, 50]


def test_follow_up_enters_as_the_nelson_aalen_hazard(ten_followed):
    needs = RequiredValues([pg.TimeToEvent("time", "event", horizon=5, follow_up="all")], ["x"])
    imputer = Imputer(read_columns(ten_followed, needs.names), needs, pg.Impute())
    hazard = imputer.follow_ups["time"].hazards(np.arange(10), np.ones(10))[0]
    assert hazard == pytest.approx(np.cumsum([1 / 10, 1 / 9, 0, 1 / 7, 0, 1 / 5, 0, 1 / 3, 0, 0]))


def test_an_incomplete_time_to_event_is_imputed():
    data = table("pbc")
    outcome = pg.TimeToEvent("time", "status", horizon=1826, follow_up="all")
    data = data[["time", "status", "platelet"]].astype(float)
    data.loc[:9, "time"] = data.loc[5:20, "status"] = np.nan
    frame = pg.impute(data, m=1, outcome=outcome)[0]
    assert_completes(frame, data)
    assert frame["time"].isin(data["time"]).all()


def test_nothing_is_learned_from_rows_counted_zero():
    data = correlated(400)[1]
    counts = np.repeat([2.0, 0.0], 200)
    spoiled = data.assign(x=data["x"] + 50 * (counts == 0), z=data["z"] * np.where(counts, 1, -9))
    needs, draws = RequiredValues([], list(data)), []
    for frame in (data, spoiled):
        imputer = Imputer(read_columns(frame, needs.names), needs, pg.Impute())
        sampler = imputer.sampler(counts=counts)
        draws.append(sampler.draw(stream(0))["x"])
    inside = sampler.rows["x"] < 200
    assert draws[0][inside] == pytest.approx(draws[1][inside])
    assert np.isin(draws[1], data["x"][:200]).all()


def test_long_format_round_trips_in_any_row_order(twelve):
    made = pg.impute(twelve, m=3)
    long = made.long()
    shuffled = pd.concat([long[:12], long[12:].sample(frac=1, random_state=0)])
    only_incomplete = long[(long[".imp"] == 0) | long[".id"].isin([1, 3])]
    for form in (shuffled, only_incomplete):
        read = pg.impute(form, stacked=".imp")
        for ours, theirs in zip(made, read, strict=True):
            pd.testing.assert_frame_equal(theirs.drop(columns=".id"), ours)
    long.loc[17, "a"] = 77
    with pytest.raises(pg.PrognosError, match="'a' differs in row 18"):
        pg.impute(long, stacked=".imp")


def test_diagnostics_count_the_missing_values(twelve):
    result = pg.impute(twelve, m=2, iterations=3)
    assert result.table("missing_by_variable")["method"].tolist() == ["", "pmm", "logistic"]
    assert result.table("missing_by_patient")["patients"].tolist() == [10, 2]
    assert result.table("missing_patterns")["pattern"].tolist() == ["..", "x.", ".x"]
    shares = result.table("imputed_distribution").groupby("variable")[["observed", "imputed"]].sum()
    assert shares.to_numpy() == pytest.approx(1)
    last = result.table("imputation_trace").query("variable == 'b' and iteration == 3")
    assert last["mean"].tolist() == [frame.loc[0, "b"] for frame in result]


def test_patients_with_missing_values_are_compared_only_as_a_group_of_five_or_more():
    def incomplete(count):
        return pd.DataFrame({"a": range(1, 13), "b": [np.nan] * count + [*range(count, 12)]})

    compared = pg.impute(incomplete(5), m=2).table("missing_comparison").iloc[0]
    assert (compared["without_gaps"], compared["with_gaps"]) == (9, 3)
    for count in (1, 4, 8):
        assert "missing_comparison" not in pg.impute(incomplete(count), m=2).tables
