"""Samples that were drawn by outcome, so that their share of events says nothing about risk.

Odds ratios, the ROC curve and the calibration slope are the population's (Prentice and Pyke 1979).
Everything else needs the population's event rate.

Cases and controls are weighted back to that rate, which is taken as exact. Variances are those of
two independent samples of fixed size.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from prognos.analyses.description.effects import effects_table
from prognos.data.observed import Observed
from prognos.data.outcomes import Outcome
from prognos.errors import PrognosError, Setting, bad_option, listed
from prognos.measures.catalogue import MEASURES, choose_measures
from prognos.measures.intervals import Z, risk_limits, wald_interval
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.missing.completed_data import CompletedData
from prognos.models.equation import Equation
from prognos.models.links import LikelihoodRatio
from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.ranking import from_the_top, group_starts, group_sums
from prognos.options.shared import USUAL_RISK_GROUPS, Sampling
from prognos.performance import tables
from prognos.performance.options import Options, default_cuts
from prognos.performance.predictions import FixedModel, predictions_of
from prognos.recipes.families.logistic import Logistic
from prognos.recipes.procedure import Recipe
from prognos.results.estimate import Estimate
from prognos.results.facts import Facts
from prognos.results.result import Estimates, Result, merged

_SAMPLE_MEASURES = ("auc", "harrell_c", "calibration_slope")
_RISK_OPTIONS = ("risk_groups", "cuts", "thresholds")
_NO_RISKS = (
    "This is a case-control sample, so it gives odds ratios, discrimination and the calibration "
    "slope, but no absolute risk, nor any measure that rests on one. Those need the event rate of "
    "the population that it was drawn from."
)
_GIVE_RATE = ("Give the population's ", Setting("event_rate"))
_APPARENT_ONLY = "In a case-control sample this is not corrected for optimism."
POPULATION_MEASURES = (
    "brier",
    "scaled_brier",
    "calibration_in_the_large",
    "oe_ratio",
    "net_benefit",
)
_METHOD = "weighted to the population's event rate"


def population_figures(
    observed: Observed, predictions: Predictions, rate: float | None, options: Options
) -> Result:
    """The ROC curve and, given the `rate`, POPULATION_MEASURES with their tables."""
    result, everything = Result("validation", "Validation"), options.measures is None
    sample = Scored(observed, predictions)
    if everything:
        result.tables["roc"] = tables.roc(sample)
    if rate is None:
        return result
    share = observed.value.mean()
    weights = np.where(sample.is_case, rate / share, (1 - rate) / (1 - share))
    population = _Population(sample, Scored(observed, predictions, weights[None]), rate)
    thresholds = options.decision_thresholds()
    nearest = int(np.abs(thresholds - rate).argmin())
    with np.errstate(all="ignore"):
        curve = population.decision_curve(thresholds)
        value, se, lower, upper = curve.iloc[nearest][["net_benefit", "se", "lower", "upper"]]
        note = f"At a threshold of {thresholds[nearest]:g}."
        benefit = Estimate(value, se, lower, upper, method=_METHOD, note=note)
        estimates = population.estimates() | {"net_benefit": benefit}
        if everything or options.risk_groups:
            groups = options.risk_groups or USUAL_RISK_GROUPS
            result.tables["calibration_groups"] = population.groups(groups)
        if everything or options.cuts is not None:
            cuts = default_cuts(population.weighted) if options.cuts is None else options.cuts
            result.tables["strata"] = population.strata(cuts)
    result.estimates.update({n: e for n, e in estimates.items() if n in (options.measures or [n])})
    if "net_benefit" in result or options.thresholds is not None:
        result.tables["net_benefit"] = curve
        result.facts["net_benefit_threshold"] = float(thresholds[nearest])
    result.facts["mean_risk"] = float(population.weighted.expected_mean[0])
    result.methods.append(
        "For the measures and tables of absolute risk, cases and controls were weighted to an "
        f"event rate of {100 * rate:g}%."
    )
    return result


@dataclass(frozen=True)
class _Population:
    sample: Scored
    weighted: Scored
    rate: float

    def mean(self, terms: Floats) -> tuple[float, float]:
        """The population's mean, and its standard error."""
        sides = terms[self.sample.is_case], terms[~self.sample.is_case]
        shares = np.array([self.rate, 1 - self.rate])
        errors = [side.var() / (len(side) - 1) for side in sides]
        return float(shares @ [side.mean() for side in sides]), float(np.sqrt(shares**2 @ errors))

    def estimates(self) -> dict[str, Estimate]:
        risk, rate = self.sample.predictions.risk[0], self.rate
        brier, brier_se = self.mean((self.sample.observed.value - risk) ** 2)
        expected, expected_se = self.mean(risk)
        null = rate * (1 - rate)
        oe = Estimate.undefined("Every predicted risk is 0.")
        if expected:
            oe = wald_interval(rate / expected, rate * expected_se / expected**2, "log", _METHOD)
        return {
            "brier": wald_interval(brier, brier_se, "logit", _METHOD),
            "scaled_brier": wald_interval(1 - brier / null, brier_se / null, "identity", _METHOD),
            "calibration_in_the_large": self._in_the_large(),
            "oe_ratio": oe,
        }

    def _in_the_large(self) -> Estimate:
        measure = MEASURES["calibration_in_the_large"]
        if not np.isfinite(shift := measure.value(self.weighted)[0]):
            return Estimate.undefined(measure.why_undefined(self.sample) or "It has no estimate.")
        risk = expit(self.sample.predictions.linear[0] + shift)
        se = self.mean(risk)[1] / self.mean(risk * (1 - risk))[0]
        return wald_interval(shift, se, "identity", _METHOD)

    def decision_curve(self, thresholds: Floats) -> pd.DataFrame:
        """From sensitivity and the false positive rate, with Wilson's limits of each combined."""
        bands, rate = self.sample.predictions.categories(thresholds)[0], self.rate
        sides = bands[self.sample.is_case], bands[~self.sample.is_case]
        (true, true_se, true_below, true_above), (false, false_se, false_below, false_above) = (
            _share_treated(side, len(thresholds)) for side in sides
        )
        harm = (1 - rate) * thresholds / (1 - thresholds)
        value = rate * true - harm * false
        return pd.DataFrame(
            {
                "threshold": thresholds,
                "net_benefit": value,
                "lower": value - np.hypot(rate * true_below, harm * false_above),
                "upper": value + np.hypot(rate * true_above, harm * false_below),
                "treat_all": rate - harm,
                "note": "",
                "se": np.hypot(rate * true_se, harm * false_se),
                "share_treated": rate * true + (1 - rate) * false,
            }
        )

    def strata(self, cuts: Floats) -> pd.DataFrame:
        """A stratum's risk is the population's odds times its likelihood ratio."""
        table, predictions = tables.strata(self.sample, cuts), self.sample.predictions
        bands, weights = predictions.categories(cuts), self.weighted.counts
        sizes, expected, events = (
            group_sums(bands, weights * amounts, len(table))[0]
            for amounts in (1, predictions.risk, self.sample.observed.value)
        )
        table["share"] = sizes / sizes.sum()
        table["predicted"], table["observed"] = expected / sizes, events / sizes
        for end in ("lower", "upper"):
            table[end] = expit(logit(self.rate) + np.log(table[f"likelihood_ratio_{end}"]))
        spread = np.log(table["likelihood_ratio_upper"] / table["likelihood_ratio"]) / Z
        table["se"] = spread * table["observed"] * (1 - table["observed"])
        return table

    def groups(self, count: int) -> pd.DataFrame:
        """At quantiles of the sample's predictions."""
        table = self.strata(group_starts(self.sample.predictions.sorted_risk, count))
        kept = ["patients", "events", "predicted", "observed", "se", "lower", "upper", "note"]
        table = table.loc[table["patients"] > 0, kept].reset_index(drop=True)
        table.insert(0, "group", np.arange(1, len(table) + 1))
        return table


def _share_treated(bands: Ints, thresholds: int) -> tuple[Floats, Floats, Floats, Floats]:
    """At each threshold: the share, its standard error, and the distances to its limits."""
    counts = np.bincount(bands, minlength=thresholds + 1).astype(float)
    share = from_the_top(counts[None])[0, 1:] / len(bands)
    variance = share * (1 - share) / len(bands)
    lower, upper = risk_limits(share, variance, np.full(thresholds, float(len(bands))))
    return share, np.sqrt(variance), share - lower, upper - share


@dataclass(frozen=True)
class CaseControl:
    """A declared case-control sample, and the options as the user gave them."""

    event_rate: float | None
    asked: Options

    @classmethod
    def declared(
        cls,
        sampling: Sampling,
        event_rate: float | None,
        outcome: Outcome,
        options: Options,
        recipe: Recipe | None = None,
    ) -> "CaseControl | None":
        """None for a cohort. Refuses what such a sample cannot give."""
        if sampling != "case_control":
            if event_rate is not None:
                raise bad_option(
                    "event_rate",
                    "corrects a case-control sample.",
                    remedy=(
                        "Leave it out, unless patients were chosen by their outcome: then give ",
                        Setting("sampling", "case_control"),
                        ".",
                    ),
                )
            return None
        if getattr(outcome, "kind", "") != "binary" or not isinstance(recipe, Logistic | None):
            raise PrognosError(
                "A case-control sample needs a binary outcome and, to develop a model, logistic "
                "regression: only odds ratios are unchanged by sampling on the outcome.",
                option="sampling",
            )
        sample = cls(event_rate and float(event_rate), options)
        sample._refuse_unsupported()
        return sample

    def _refuse_unsupported(self) -> None:
        valid = [*_SAMPLE_MEASURES, *(POPULATION_MEASURES if self.event_rate else ())]
        for name in self._named or ():
            if name not in valid:
                with_rate = (*_GIVE_RATE, ". ") if name in POPULATION_MEASURES else ()
                raise PrognosError(
                    f"'{name}' depends on the share of events, which is arbitrary in a "
                    "case-control sample.",
                    remedy=(*with_rate, f"This sample can give: {listed(valid)}."),
                    option="measures",
                )
        for name in _RISK_OPTIONS:
            if getattr(self.asked, name) is not None and not self.event_rate:
                why = " is about absolute risks, which a case-control sample does not give."
                remedy = (*_GIVE_RATE, ", or leave it out.")
                raise PrognosError((Setting(name), why), remedy=remedy)

    @property
    def _named(self) -> list[str] | None:
        if self.asked.measures is None:
            return None
        return [measure.name for measure in choose_measures(self.asked.measures, "binary")]

    @property
    def options(self) -> Options:
        """For an evaluation of the sample as it stands: only what the sampling leaves valid."""
        named = self._named or ["auc", "calibration_slope"]
        measures = [name for name in named if name in _SAMPLE_MEASURES] or ["auc"]
        return replace(self.asked, measures=measures, risk_groups=None, cuts=None, thresholds=None)

    def scorable(self, model: Any) -> Any:
        """A model that has no event rate takes this one; without one, any gives the same ranks."""
        if isinstance(model, Equation) and not model.link.gives_risk:
            return model.with_event_rate(self.event_rate or 0.5)
        return model

    def corrected_development(self, result: Result, completed: CompletedData) -> Result:
        """With the sample's share of events taken out of the model, and any event rate put in."""
        cohort = result.cohort
        cases, controls = cohort.observed.events, cohort.size - cohort.observed.events
        # The design fixed both numbers, so the intercept's variance is less theirs.
        shift, fixed = np.log(controls / cases), 1 / cases + 1 / controls
        model = replace(result.model.shifted(shift, fixed), link=LikelihoodRatio())
        model = model.with_event_rate(self.event_rate) if self.event_rate else model
        population = self.in_population(self.scorable(model), completed)
        apparent = Estimates(result.apparent | population.estimates)
        if result.facts["validation"]:
            withheld = dict.fromkeys(population.estimates, Estimate.undefined(_APPARENT_ONLY))
            population.estimates = Estimates(withheld)
        own = {"coefficients": self._coefficients(result.tables["coefficients"], shift, fixed)}
        if self.event_rate and self._named is None:
            own["effects"] = effects_table(model, cohort)
        population.tables = own | population.tables
        if self.event_rate:
            population.methods.append(
                "The intercept was corrected by the difference between the log odds of the event "
                "in the population and in the sample (Prentice 1979)."
            )
        # Without its cohort, as these patients are no population to plan from.
        return replace(merged(result, population), model=model, apparent=apparent, cohort=None)

    def _coefficients(self, table: pd.DataFrame, shift: float, fixed: float) -> pd.DataFrame:
        if not self.event_rate:
            return table.iloc[1:].reset_index(drop=True)
        table = table.copy()
        for name in table.columns.intersection(["coefficient", "unshrunk"]):
            table.loc[0, name] = table[name].iloc[0] + shift + logit(self.event_rate)
        if "se" in table:
            value, se = table["coefficient"].iloc[0], table["se"].iloc[0]
            se = np.sqrt(np.maximum(se**2 - fixed, 0))
            p = 2 * ndtr(-abs(value) / np.maximum(se, 1e-12))
            table.loc[0, ["se", "lower", "upper", "p"]] = [se, value - Z * se, value + Z * se, p]
        return table

    def in_population(self, model: FixedModel, completed: CompletedData) -> Result:
        """The population's figures, to stand beside those that the sampling leaves valid."""
        rate, options = self.event_rate, replace(self.asked, measures=self._named)
        figures = completed.pooled(
            lambda cohort: population_figures(
                cohort.observed, predictions_of(model, cohort), rate, options
            )
        )
        if rate is None and "roc" in figures.tables:
            del figures.tables["roc"]["threshold"]
        sampling: Facts = {"sampling": "case_control", "observed_risk": rate, "mean_risk": None}
        figures.facts = sampling | figures.facts
        figures.notes.append(
            _NO_RISKS
            if rate is None
            else f"This is a case-control sample. Absolute risks rest on an event rate of "
            f"{100 * rate:g}% in the population, taken as exact, and on the cases and the "
            "controls each being a random, unmatched sample."
        )
        return figures
