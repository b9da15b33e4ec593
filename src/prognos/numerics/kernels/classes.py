"""Loops over the patients of several classes, in the order of their predictions."""

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.kernels import kernel


@kernel
def share_ranked_highest(
    order: Ints,
    tied: Flags,
    weights: Floats,
    codes: Ints,
    target: int,
    draws: Floats,
    draw_weights: Floats,
    room: Floats,
    shares: Floats,
) -> None:
    """Of all sets of one patient from each class, the share in which the target's ranks highest.

    The weights of a class sum to 1. Ties are broken by a uniform draw, which is averaged over.
    """
    size, classes = order.shape[1], room.shape[1]
    for row in range(len(shares)):
        patients, ties = order[row % len(order)], tied[row % len(order)]
        weight = weights[row % len(weights)]
        room[:] = 0
        below, level = room[0], room[1]
        share, is_open = 0.0, False
        for k in range(size):
            patient = np.uint32(patients[k])
            code = np.uint32(codes[patient])
            was_open, is_open = is_open, k + 1 < size and ties[k + 1]
            if not (was_open or is_open):  # the usual case, of a patient tied with no one
                product = weight[patient] if code == target else 0.0
                for other in range(classes):
                    product *= 1.0 if other == target else below[other]
                share += product
                below[code] += weight[patient]
                continue
            level[code] += weight[patient]
            if is_open:
                continue
            for point in range(len(draws)):
                product = draw_weights[point] * level[target]
                for other in range(classes):
                    product *= (
                        1.0 if other == target else below[other] + draws[point] * level[other]
                    )
                share += product
            for other in range(classes):
                below[other] += level[other]
                level[other] = 0.0
        shares[row] = share
