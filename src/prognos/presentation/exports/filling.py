"""A model's fill-in rule as steps."""

from collections.abc import Mapping, Sequence

from prognos.expressions.tree import Node, Number, check_limit
from prognos.models.fill_in import FillIn, JointInput
from prognos.presentation.exports.steps import UNKNOWN, StepList
from prognos.presentation.exports.translation import Codes

_MOST_CODED_COLUMNS = 40


def guesses(
    do: StepList, rule: FillIn, code: Codes, columns: Mapping[str, Node]
) -> dict[str, Node]:
    """For each column that the rule covers, what a missing value would become."""
    found: dict[str, Node] = {
        name: Number(code(value) if isinstance(value, str) else float(value))
        for name, value in rule.values.items()
    }
    if rule.inputs:
        remedy = "Export the model without it."
        check_limit(len(rule.means), _MOST_CODED_COLUMNS, "The fill-in rule", "columns", remedy)
        coded = [
            node for joint in rule.inputs for node in _coded(do, joint, code, columns[joint.name])
        ]
        means = iter(_conditional_means(do, rule, coded))
        for joint in rule.inputs:
            found[joint.name] = _decoded(do, joint, code, [next(means) for _ in range(joint.width)])
    return found


def _coded(do: StepList, joint: JointInput, code: Codes, value: Node) -> list[Node]:
    if joint.levels:
        flags = [do("==", value, code(level)) for level in joint.levels]
        is_known = do.named(do("+", *flags))
        return [do.named(do("if", is_known, flag, UNKNOWN)) for flag in flags[1:]]
    if joint.scale.kind == "identity":
        return [value]
    shifted = do("+", value, joint.scale.shift)
    has_place = do(">" if joint.scale.kind == "log" else ">=", shifted, 0)
    return [do.named(do(joint.scale.kind, do("if", has_place, shifted, UNKNOWN)))]


def _decoded(do: StepList, joint: JointInput, code: Codes, means: Sequence[Node]) -> Node:
    if joint.levels:
        chances = [do.named(do.minus(1, do("+", *means))), *means]
        best = do.named(do("max", *chances))
        pairs = zip(chances, joint.levels, strict=True)
        return do("coalesce", *(do("if", do(">=", c, best), code(to), UNKNOWN) for c, to in pairs))
    value = means[0]
    if joint.scale.kind == "log":
        value = do("+", do("exp", do.clamped(value, -700, 700)), -joint.scale.shift)
    elif joint.scale.kind == "sqrt":
        value = do("+", do("^", do("max", value, 0), 2), -joint.scale.shift)
    return do.clamped(value, joint.low, joint.high)


def _conditional_means(do: StepList, rule: FillIn, coded: Sequence[Node]) -> list[Node]:
    """Each unknown column's mean given the known ones.

    The precision matrix has the rows and columns of the known ones replaced by those of the
    identity, so that the same steps solve it for any pattern of missing values.
    """
    precision, sd = rule.precision()
    unknown = [do.named(do("missing", node)) for node in coded]
    standard = [
        do.named(do("coalesce", do("/", do("+", node, -mean), scale), 0))
        for node, mean, scale in zip(coded, rule.means, sd, strict=True)
    ]
    matrix, right = [], []
    for i, row in enumerate(precision):
        beside = [do("*", row[j], unknown[i], unknown[j]) for j in range(i)]
        matrix.append([*beside, do("if", unknown[i], row[i], 1)])
        pull = do("+", *(do("*", -entry, node) for entry, node in zip(row, standard, strict=True)))
        right.append(do("*", unknown[i], pull))
    return [
        do.named(do("+", do("*", node, scale), mean))
        for node, mean, scale in zip(_solved(do, matrix, right), rule.means, sd, strict=True)
    ]


def _solved(do: StepList, lower: Sequence[Sequence[Node]], right: Sequence[Node]) -> list[Node]:
    """Cholesky's solution, given the lower triangle of a positive definite matrix."""

    def rest(value: Node, first: Sequence[Node], second: Sequence[Node]) -> Node:
        products = (do("*", a, b) for a, b in zip(first, second, strict=False))
        return do.minus(value, do("+", *products))

    root: list[list[Node]] = []
    forward: list[Node] = []
    for row, value in zip(lower, right, strict=True):
        own: list[Node] = []
        for entry, above in zip(row, root, strict=False):
            own.append(do.named(do("/", rest(entry, own, above), above[-1])))
        root.append([*own, do.named(do("sqrt", rest(row[-1], own, own)))])
        forward.append(do.named(do("/", rest(value, own, forward), root[-1][-1])))
    solution: list[Node] = []
    for i in reversed(range(len(root))):
        column = [row[i] for row in root[i + 1 :]]
        solution.insert(0, do.named(do("/", rest(forward[i], column, solution), root[i][i])))
    return solution
