"""Power and number of clusters for parallel and stepped-wedge trials.

Power is that of the test that the analysis will run: by formula for a continuous outcome or many
clusters, and by simulation otherwise.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from prognos.data.declarations import as_list
from prognos.errors import PrognosError, Setting, bad_option, check_between, check_count
from prognos.impact import planned_trial
from prognos.impact.checks import few_clusters_note, simulated_share
from prognos.numerics.arrays import Floats
from prognos.options.declaration import verb
from prognos.options.impact import ClusterPower, ClusterTrialPower, SteppedWedgePower
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

MOST_CLUSTERS = 5000
REPEATS, REPEATS_FOR_CURVE = 4000, 1000


@verb(ClusterTrialPower)
def cluster_trial_power(call: ClusterTrialPower) -> Result:
    return _design(call, np.array([[0.0], [1.0]]), 1, "arm", call.clusters_per_arm)


@verb(SteppedWedgePower)
def stepped_wedge_power(call: SteppedWedgePower) -> Result:
    steps, cluster_autocorrelation = call.steps, call.cluster_autocorrelation
    sequences = np.triu(np.ones((steps, steps + 1)), 1)
    result = _design(call, sequences, cluster_autocorrelation, "step", call.clusters_per_step)
    result.facts["steps"] = steps
    result.methods.append(
        f"The wedge had {steps} steps over {steps + 1} periods, new patients in each period and a "
        f"cluster autocorrelation of {cluster_autocorrelation:g}."
    )
    if cluster_autocorrelation == 1 and call.icc:
        result.notes.append(
            "This assumes that clusters differ by the same amount in every period. If they "
            "drift, power is lower: try a cluster autocorrelation of 0.8 as well."
        )
    return result


def _effect(call: ClusterPower) -> tuple[Floats, bool, str]:
    """The two means, whether they are risks, and the effect in words."""
    control_risk, treated_risk = call.control_risk, call.treated_risk
    difference, sd = call.difference, call.sd
    if control_risk is not None and treated_risk is not None and difference is None and sd is None:
        words = f"a change in risk from {100 * control_risk:g}% to {100 * treated_risk:g}%"
        return np.array([control_risk, treated_risk]), True, words
    if difference is not None and sd is not None and control_risk is None and treated_risk is None:
        words = f"a difference in means of {difference:g} (SD {sd:g})"
        return np.array([0, difference / sd]), False, words
    risks = Setting("control_risk"), " and ", Setting("treated_risk"), " for a binary outcome, or "
    means = Setting("difference"), " and ", Setting("sd"), " for a continuous one."
    raise PrognosError("State the effect in one way:", remedy=(*risks, *means))


def _sizes(call: ClusterPower) -> Floats:
    sizes = np.array(as_list(call.cluster_size))
    if sizes.ndim > 1 or not sizes.size or sizes.dtype.kind not in "iuf":
        raise bad_option("cluster_size", f"must be numbers, not {call.cluster_size!r}.")
    if len(sizes) > 1 and call.size_cv:
        raise PrognosError(("Give each cluster's size or ", Setting("size_cv"), ", not both."))
    return sizes.astype(float)


def _design(
    call: ClusterPower, schedule: Floats, autocorrelation: float, unit: str, each: int | None
) -> Result:
    (means, binary, effect), wanted = _effect(call), call.power
    trial = planned_trial.PlannedTrial(call, schedule, means, binary, _sizes(call), autocorrelation)
    name, (sequences, periods) = f"clusters_per_{unit}", trial.sequences.shape
    possible = range(2 if sequences < 4 else 1, MOST_CLUSTERS // sequences + 1)
    powers = cache(partial(_powers, trial))
    known = len(trial.sizes) > 1
    if known:
        each = _from_sizes(len(trial.sizes), sequences, name, each)
    if each is None:
        wanted = 0.8 if wanted is None else wanted
        check_between("power", wanted, call.alpha, 1)
        each = _fewest(trial, lambda count: powers(count)["power"].value or 0, possible, wanted)
    elif wanted is not None:
        either = "Give ", Setting("power"), " to find the number of clusters, or ", Setting(name)
        raise PrognosError((*either, " (or each cluster's size) to find the power, not both."))
    check_count(name, each, possible[0], possible[-1])
    size = float(trial.sizes.mean())
    cv = float(trial.sizes.std() / size) if known else call.size_cv
    estimates = Estimates(
        powers(each),
        **{name: Estimate(each)},
        clusters=Estimate(each * sequences),
        patients=Estimate(round(each * sequences * periods * size)),
    )
    return Result(
        "impact_power",
        f"Power of a {'cluster randomised' if unit == 'arm' else 'stepped-wedge'} trial",
        estimates,
        tables={"power_curve": _curve(trial, name, possible, each, estimates["power"])},
        notes=few_clusters_note(each) if unit == "arm" else [],
        methods=[
            f"Power to detect {effect} at a two-sided level of {call.alpha:g} was computed "
            f"for an intracluster correlation of {call.icc:g} and {size:g} patients per "
            f"cluster{' and period' if periods > 1 else ''} (coefficient of variation {cv:.2g}), "
            f"{_route(trial, each)} (generalised estimating equations with bias-reduced errors)."
        ],
        facts={
            "unit": unit,
            "effect": effect,
            "wanted": wanted,
            "planned": int(each),
            "seed": call.seed,
        },
    )


def _from_sizes(clusters: int, sequences: int, name: str, each: int | None) -> int:
    if clusters % sequences or each not in (None, clusters // sequences):
        problem = f" lists {clusters} clusters, which does not give {sequences} groups of "
        raise PrognosError(
            (Setting("cluster_size"), problem, f"{each or 'equal number'} (", Setting(name), ")."),
            remedy=("List every cluster, or give the mean size and ", Setting("size_cv"), "."),
        )
    return clusters // sequences


def _powers(trial: planned_trial.PlannedTrial, each: int, repeats: int = REPEATS) -> Estimates:
    formula = Estimate(planned_trial.power_by_formula(trial, each), method="noncentral t")
    if not planned_trial.can_simulate(trial, each):
        return Estimates(power=formula)
    shares = planned_trial.simulated_power(trial, each, repeats)
    found = {f"power_{name}": simulated_share(share, repeats) for name, share in shares.items()}
    return Estimates(power=found.pop("power_odds_ratio"), **found, power_by_formula=formula)


def _route(trial: planned_trial.PlannedTrial, each: int) -> str:
    if not planned_trial.can_simulate(trial, each):
        return "from the noncentral t distribution of the planned test"
    return (
        f"from {REPEATS:,} simulated trials with beta-distributed risks, by the planned test of "
        "the odds ratio"
    )


def _curve(
    trial: planned_trial.PlannedTrial, name: str, possible: range, each: int, planned: Estimate
) -> pd.DataFrame:
    points = 7 if planned_trial.can_simulate(trial, each) else 12
    shown = np.linspace(possible[0], min(max(2 * each, 6), possible[-1]), points)
    # A simulated point very near the planned one would differ from it mostly by chance.
    others = {count for count in map(round, shown.tolist()) if abs(count - each) > each / 8}
    found = {count: _powers(trial, count, REPEATS_FOR_CURVE)["power"].value for count in others}
    return pd.DataFrame(sorted((found | {each: planned.value}).items()), columns=[name, "power"])


def _fewest(
    trial: planned_trial.PlannedTrial,
    power_of: Callable[[int], float],
    possible: range,
    wanted: float,
) -> int:
    """Search by the formula, then step to where the power that is reported crosses `wanted`."""
    if not np.ptp(trial.means):
        raise PrognosError("Both arms have the same outcome.", remedy="State the effect to detect.")

    def reaches(count: int) -> bool:
        return planned_trial.power_by_formula(trial, count) >= wanted

    enough = possible[0]
    while not reaches(enough):
        if enough == possible[-1]:
            raise PrognosError(
                f"Not even {MOST_CLUSTERS:,} clusters give a power of {wanted:g}.",
                remedy="Plan for a larger effect or larger clusters.",
            )
        enough = min(2 * enough, possible[-1])
    counts = range(max(enough // 2, possible[0]), enough + 1)
    each = counts[bisect_left(counts, True, key=reaches)]
    while power_of(each) < wanted:
        each += 1
    while each > possible[0] and power_of(each - 1) >= wanted:
        each -= 1
    return each
