"""Scans over risk sets, by the slots that `numerics.fitting.risk_sets` gives the patients."""

import math

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.kernels import kernel


@kernel
def _times_exposure(
    hazards: Floats,
    steps: Floats,
    slots: Ints,
    entry_slots: Ints,
    opens_stratum: Flags,
    by_slot: Floats,
) -> None:
    """Multiply each hazard by the steps met at risk. Odd slots hold what events are spared."""
    cumulative = by_slot[0] = 0.0
    for time in range(len(steps)):
        cumulative = steps[time] + (0.0 if opens_stratum[time] else cumulative)
        by_slot[2 * time + 1] = cumulative - by_slot[2 * time + 1]
        by_slot[2 * time + 2] = cumulative
    if len(entry_slots):
        for row in range(len(hazards)):
            hazards[row] *= by_slot[slots[row]] - by_slot[entry_slots[row]]
    else:
        for row in range(len(hazards)):
            hazards[row] *= by_slot[slots[row]]


@kernel
def scan_risk_sets(
    relative: Floats,
    weighted: Floats,
    counts: Floats,
    slots: Ints,
    entry_slots: Ints,
    event_rows: Ints,
    opens_stratum: Flags,
    carried: Floats,
    efron: bool,
    want_logs: bool,
    by_slot: Floats,
    deaths: Floats,
    steps: Floats,
    logs: Floats,
    squares: Floats,
) -> None:
    """Turn each relative hazard into the patient's expected events, in place.

    `weighted` is the counts times the sampling weights. In Efron's correction the k-th of d tied
    copies sees the risk set less k/d of those dying, and has their mean weight. Per event time it
    writes the step of the baseline hazard and, unless `squares` is empty, the weighted sums of 1,
    k/d and (k/d)^2 over the squared denominators. `logs` gains the log denominators. `carried`,
    unless empty, is added to the risk sets. `by_slot` and `deaths` are room to work in.
    """
    for fit in range(relative.shape[0]):
        hazards = relative[fit]
        weights, copies = weighted[fit % len(weighted)], counts[fit % len(counts)]
        by_slot[:] = 0.0
        deaths[:] = 0.0
        for row in range(len(hazards)):
            hazards[row] *= weights[row]
            by_slot[slots[row]] += hazards[row]
        for row in range(len(entry_slots)):
            by_slot[entry_slots[row]] -= hazards[row]
        for row in event_rows:
            deaths[slots[row] >> 1, 0] += copies[row]
            deaths[slots[row] >> 1, 1] += weights[row]
        staying = 0.0
        for time in range(steps.shape[1] - 1, -1, -1):
            dying = by_slot[2 * time + 1]
            # Taking off those yet to enter can leave a rounding error below 0.
            staying = max(staying + by_slot[2 * time + 2], 0.0)
            at_risk = staying + dying + (carried[fit, time] if carried.size else 0.0)
            staying = 0.0 if opens_stratum[time] else staying + dying
            step = spared = plain = mixed = squared = 0.0
            if deaths[time, 1] > 0:
                rounds = max(int(deaths[time, 0] + 0.5), 1) if efron else 1
                each = deaths[time, 1] if rounds == 1 else deaths[time, 1] / rounds
                for k in range(rounds):
                    share = k / rounds if k else 0.0
                    inverse = 1 / (at_risk - share * dying)
                    rise = each * inverse
                    step += rise
                    spared += share * rise
                    plain += rise * inverse
                    mixed += share * rise * inverse
                    squared += share * share * rise * inverse
                    if want_logs:
                        logs[fit] -= each * math.log(inverse)
            steps[fit, time], by_slot[2 * time + 1] = step, spared
            if squares.size:
                squares[0, fit, time] = plain
                squares[1, fit, time] = mixed
                squares[2, fit, time] = squared
        _times_exposure(hazards, steps[fit], slots, entry_slots, opens_stratum, by_slot)


@kernel
def sum_risk_sets(
    weights: Floats,
    matrices: Floats,
    slots: Ints,
    entry_slots: Ints,
    opens_stratum: Flags,
    sums: Floats,
) -> None:
    """Add each patient's weighted row of the design to the slot of exit, and take it off at entry.

    Then each even slot gains all those of its stratum from the one before it on, which makes it a
    risk set's.
    """
    for fit in range(weights.shape[0]):
        matrix, totals = matrices[fit % matrices.shape[0]], sums[fit]
        for row in range(weights.shape[1]):
            weight, slot = weights[fit, row], slots[row]
            for column in range(matrix.shape[1]):
                totals[slot, column] += weight * matrix[row, column]
        for row in range(len(entry_slots)):
            weight, slot = weights[fit, row], entry_slots[row]
            for column in range(matrix.shape[1]):
                totals[slot, column] -= weight * matrix[row, column]
        for slot in range(len(totals) - 1, 0, -2):
            for column in range(matrix.shape[1]):
                totals[slot, column] += totals[slot - 1, column]
            if not opens_stratum[slot // 2 - 1]:
                for column in range(matrix.shape[1]):
                    totals[slot - 2, column] += totals[slot, column]
