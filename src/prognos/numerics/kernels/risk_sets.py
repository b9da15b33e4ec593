"""Scans over risk sets, by the slots that `numerics.fitting.risk_sets` gives the patients."""

import math

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.kernels import kernel


@kernel
def _sum_tails(
    hazards: Floats, copies: Floats, order: Ints, start: int, stop: int, tails: Floats
) -> None:
    """From each place in `order` up to `stop`, the sums of the hazards and of the copies."""
    total = drawn = tails[0, stop] = tails[1, stop] = 0.0
    for back in range(stop - start):
        place = np.uint64(stop - 1 - back)
        row = np.uint64(order[place]) if len(order) else place
        total += hazards[row] * copies[row]
        drawn += copies[row]
        tails[0, place], tails[1, place] = total, drawn


@kernel
def scan_risk_sets(
    relative: Floats,
    counts: Floats,
    slots: Ints,
    entry_slots: Ints,
    order: Ints,
    slot_starts: Ints,
    first_times: Ints,
    event_weights: Floats,
    carried: Floats,
    efron: bool,
    want_logs: bool,
    tails: Floats,
    hazard: Floats,
    steps: Floats,
    logs: Floats,
    squares: Floats,
) -> None:
    """Turn each weighted relative hazard into the patient's expected events, in place.

    `order`, unless empty, sorts the rows by slot, and `slot_starts` are places in that order. Each
    stratum's event times begin at its `first_times`. In Efron's correction the k-th of d tied
    copies sees the risk set less k/d of those dying, and has their mean weight: `event_weights`,
    unless empty, has the sums. `carried`, unless empty, is added to the risk sets.

    Per event time it writes the step of the baseline hazard and, unless `squares` is empty, the
    weighted sums of 1, k/d and (k/d)^2 over the squared denominators. `logs` gains the log
    denominators. `tails` and `hazard` are room to work in.
    """
    for fit in range(relative.shape[0]):
        hazards, copies = relative[fit], counts[fit % len(counts)]
        hazard[0] = 0.0
        for stratum in range(len(first_times) - 1):
            start, stop = first_times[stratum], first_times[stratum + 1]
            places = slot_starts[2 * start + 1], slot_starts[2 * stop + 1]
            _sum_tails(hazards, copies, order, int(places[0]), int(places[1]), tails)
            cumulative = 0.0
            for time in range(start, stop):
                first, after = slot_starts[2 * time + 1], slot_starts[2 * time + 2]
                dying, deaths = tails[0, first] - tails[0, after], tails[1, first] - tails[1, after]
                at_risk = tails[0, first]
                if carried.size:  # taking off those yet to enter can leave only rounding error
                    at_risk = max(at_risk + carried[fit, time], dying)
                step = spared = plain = mixed = squared = 0.0
                rounds = int(deaths + 0.5) if efron else int(deaths > 0)
                each = 1.0 if efron else deaths
                if event_weights.size:
                    each = event_weights[fit % len(event_weights), time] / rounds
                for k in range(rounds):
                    share = k / deaths
                    inverse = 1 / (at_risk - share * dying)
                    rise = each * inverse
                    step += rise
                    spared += share * rise
                    plain += rise * inverse
                    mixed += share * rise * inverse
                    squared += share * share * rise * inverse
                    if want_logs:
                        logs[fit] -= each * math.log(inverse)
                cumulative += step
                steps[fit, time] = step
                hazard[2 * time + 1], hazard[2 * time + 2] = cumulative - spared, cumulative
                if squares.size:
                    squares[0, fit, time] = plain
                    squares[1, fit, time] = mixed
                    squares[2, fit, time] = squared
        for row in range(len(hazards)):
            missed = hazard[entry_slots[row]] if len(entry_slots) else 0.0
            hazards[row] *= copies[row] * (hazard[slots[row]] - missed)


@kernel
def take_off_unentered(
    relative: Floats, counts: Floats, entry_slots: Ints, opens_stratum: Flags, carried: Floats
) -> None:
    """At each event time, take from `carried` the hazards of those who are yet to enter."""
    entering = np.empty(carried.shape[1] + 1)
    for fit in range(relative.shape[0]):
        entering[:], waiting = 0.0, 0.0
        for row in range(len(entry_slots)):
            entering[entry_slots[row] >> 1] += relative[fit, row] * counts[fit % len(counts), row]
        for time in range(carried.shape[1] - 1, -1, -1):
            waiting += entering[time + 1]
            carried[fit, time] -= waiting
            waiting = 0.0 if opens_stratum[time] else waiting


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
