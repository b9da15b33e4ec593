"""Tables, facts and kinds of analysis are as they are declared, and are pooled accordingly."""

from typing import get_args, get_type_hints, is_typeddict

import numpy as np
import pandas as pd
import pytest
from every_result import every_result
from pydantic import TypeAdapter

import prognos as pg
from prognos.missing.pooling import pool_tables
from prognos.presentation.sections import SECTIONS, section_of
from prognos.results.facts import Facts
from prognos.results.tables import TABLES, schema_of

# Tables whose limits are the range over resamples or simulated cohorts, and no interval.
RANGES = {"instability", "patient_instability", "scenarios", "transport", "populations"}


def every_table():
    for result in every_result():
        for name, table in (result.tables | result.patient_tables).items():
            yield schema_of(name, table), table


def test_each_table_is_declared_and_unique_on_its_key():
    for schema, table in every_table():
        assert not schema.key or not table.duplicated(schema.key_of(table)).any(), schema.name


def test_each_declared_table_is_made_with_its_declared_columns():
    columns = {schema: set() for schema in TABLES}
    for schema, table in every_table():
        columns[schema].update(table)
    for schema, made in columns.items():
        estimates = [(each.value, each.lower, each.upper, each.se) for each in schema.estimates]
        declared = {*schema.key, *schema.counts}.union(*estimates) - {None}
        assert made, schema
        assert declared <= made, schema.name
        if schema.name not in RANGES:
            limits = {name for name in made if name.endswith(("lower", "upper"))}
            assert limits - {"prediction_lower", "prediction_upper"} <= declared, schema.name


def test_each_fact_is_declared_with_its_type(tmp_path):
    def check(facts, declaration):
        types = get_type_hints(declaration)
        assert facts.keys() <= types.keys()
        for name, value in facts.items():
            if is_typeddict(types[name]):
                check(value, types[name])
            elif any(map(is_typeddict, items := get_args(types[name]))):
                for item in value:
                    check(item, items[0])
            else:
                TypeAdapter(types[name]).validate_python(value, strict=True)

    pg.save_results(every_result(), tmp_path / "results.json")
    for result in pg.load_results(tmp_path / "results.json"):
        check(result.facts, Facts)


def test_each_kind_of_analysis_has_its_own_section():
    assert {result.analysis for result in every_result()} == SECTIONS.keys()
    for result in every_result():
        assert section_of(result).blocks(result), result.title


def strata(observed, ratio):
    """One imputation's table. Its limits are 0.1 from the risk, and twofold from the ratio."""
    columns = {"stratum": ["low"], "patients": 10, "predicted": observed / 2, "observed": observed}
    columns |= {"se": 0.05, "lower": observed - 0.1, "upper": observed + 0.1}
    ratios = {"": ratio, "_lower": ratio / 2, "_upper": ratio * 2}
    return pd.DataFrame(columns | {f"likelihood_ratio{end}": at for end, at in ratios.items()})


def test_the_order_of_columns_does_not_change_what_is_pooled():
    imputations = [strata(0.3, 1.0), strata(0.4, 2.0), strata(0.5, 4.0)]
    pooled = pool_tables([{"strata": table} for table in imputations])[0]["strata"]
    assert pooled["se"][0] == pytest.approx(np.sqrt(0.05**2 + (1 + 1 / 3) * 0.1**2))
    assert pooled["likelihood_ratio"][0] == pytest.approx(2)
    assert pooled["upper"][0] > 0.4 + 1.96 * pooled["se"][0]
    for seed in range(5):
        shuffled = [
            {"strata": table.sample(frac=1, axis=1, random_state=seed + number)}
            for number, table in enumerate(imputations)
        ]
        again = pool_tables(shuffled)[0]["strata"]
        pd.testing.assert_frame_equal(again, pooled, check_like=True, check_exact=True)


def test_rows_with_other_keys_are_not_averaged():
    imputations = [strata(0.3, 1.0), strata(0.5, 1.0), strata(0.9, 1.0).assign(stratum="high")]
    tables, notes = pool_tables([{"strata": table} for table in imputations])
    assert tables["strata"]["observed"].tolist() == pytest.approx([0.4])
    assert "2 of 3 imputations" in notes[0]


def test_pooling_an_undeclared_table_is_a_programming_error():
    with pytest.raises(AssertionError, match="declares no table 'bands'"):
        pool_tables([{"bands": strata(0.3, 1.0)}, {"bands": strata(0.4, 2.0)}])
