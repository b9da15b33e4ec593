"""Bootstrap counts at the cost of a few multiplications for each patient."""

import numpy as np

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.kernels import kernel


@kernel
def draw_counts(states: Ints, drawn: Ints, hits: Ints, counts: Floats) -> None:
    """Fill each row with as many draws as patients, by SplitMix64 from the row's state.

    Each half of a random word picks a patient. `drawn` and `hits` are room to work in.
    """
    size, half, low = np.uint64(counts.shape[1]), np.uint64(32), np.uint64(0xFFFFFFFF)
    words = len(drawn) // 2
    for row in range(len(counts)):
        state, count = np.uint64(states[row]), counts[row]
        for word in range(words):
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
            drawn[2 * word] = ((bits & low) * size) >> half
            drawn[2 * word + 1] = ((bits >> half) * size) >> half
        for draw in range(len(count)):
            hits[drawn[draw]] += 1
        for patient in range(len(count)):
            count[patient] = hits[patient]
            hits[patient] = 0
