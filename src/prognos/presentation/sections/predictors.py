"""Predictors before modelling: their outcome-blind reduction, and their reliability."""

from functools import partial

import numpy as np

from prognos.errors import listed
from prognos.presentation.blocks import Block, Chart, own_chart
from prognos.presentation.figures import style
from prognos.presentation.figures.forest import ForestRow, forest
from prognos.presentation.figures.style import Figure
from prognos.presentation.tables import estimates_table, own_table
from prognos.presentation.wording import column_label, number, percent, with_interval
from prognos.results.result import Result

_MOST_LABELS = 120
_LABELS = {
    "kappa": "Cohen's kappa",
    "kappa_linear": "Kappa, linear weights",
    "kappa_quadratic": "Kappa, quadratic weights",
    "fleiss_kappa": "Fleiss' kappa",
    "fleiss_kappa_linear": "Fleiss' kappa, linear weights",
    "fleiss_kappa_quadratic": "Fleiss' kappa, quadratic weights",
    "agreement": "Exact agreement",
    "icc1": "ICC(1,1): one-way, one rater",
    "icc2": "ICC(2,1): agreement, one rater",
    "icc3": "ICC(3,1): consistency, one rater",
    "icc1k": "ICC(1,k): one-way, mean",
    "icc2k": "ICC(2,k): agreement, mean",
    "icc3k": "ICC(3,k): consistency, mean",
    "measurement_error": "SD within a patient",
}
_MOST_POINTS, _MOST_COUNTS = 5000, 12


def reduction_findings(result: Result) -> list[str]:
    """What was dropped, and how few terms can stand for the rest."""
    screening, components = result.tables["screening"], result.tables["components"]
    dropped, used = screening["predictor"][~screening["kept"]], components[components["used"]]
    kept = f"{len(screening) - len(dropped)} of {len(screening)} candidate predictors were kept"
    return [
        f"{kept}; dropped were {listed(dropped)}." if len(dropped) else f"{kept}.",
        f"They can be reduced to {len(result.tables['clusters'])} terms by clustering, or to "
        f"{len(used)} by principal components, which hold "
        f"{percent(used['cumulative'].iloc[-1], 0)} of their variance.",
    ]


def reduction_blocks(result: Result) -> list[Block]:
    """Screening, clusters and components, then the formulas that use them."""
    shares = ["missing", "commonest_value", "variance_explained"]
    components = result.tables["loadings"].columns[1:]
    short = {name: name.replace("component_", "PC") for name in components}
    joined = "Predictors that join to the left of the dashed line form one cluster."
    score = "A cluster's score is the first principal component of its members."
    variance = "The share of the predictors' variance in each principal component."
    skewness = "Skewness applies to numbers with more than two values."
    screening, clusters = "Screening of the candidate predictors", "Clusters of predictors"
    loadings, decimals = "Loadings of the components", {"skewness": 1}
    return [
        own_table(
            result, "screening", screening, percent=shares, decimals=decimals, footnotes=[skewness]
        ),
        Chart("clusters", joined, partial(cluster_tree, result)),
        own_table(result, "clusters", clusters, drop="term", percent=shares, footnotes=[score]),
        Chart("components", variance, partial(variance_explained, result), ("components",)),
        own_table(result, "loadings", loadings, headings=short, decimals=dict.fromkeys(short, 2)),
        own_table(result, "formulas", "Formulas to develop a model with"),
    ]


def cluster_tree(result: Result) -> Figure:
    """The tree of predictors. Branches that join before the dashed line form a cluster."""
    tree, cut = result.facts["tree"], result.facts["similarity"]
    count = len(tree["leaves"])
    labels = [style.shortened(column_label(result, tree["leaves"][at])) for at in tree["order"]]
    labels = labels if count <= _MOST_LABELS else []
    figure, axes = style.list_canvas(labels, 0.9 + 0.19 * min(count, _MOST_LABELS))
    ends = [(1.0, float(line)) for line in np.argsort(tree["order"])]
    for first, second, similarity in tree["merges"]:
        (x1, y1), (x2, y2) = ends[int(first)], ends[int(second)]
        color = style.BLUE if similarity >= cut else style.GREY
        axes.plot([x1, similarity, similarity, x2], [y1, y1, y2, y2], color=color, linewidth=1.1)
        ends.append((similarity, (y1 + y2) / 2))
    axes.axvline(cut, color=style.VERMILION, linewidth=0.8, linestyle="--")
    axes.set(xlim=(1, -0.02), ylim=(count - 0.4, -0.6), xlabel="Squared rank correlation")
    return figure


def variance_explained(result: Result) -> Figure:
    """Each principal component's share of the variance, and the running total."""
    table = result.tables["components"].head(60)
    figure, (axes,) = style.canvas()
    for used, color, label in ((True, style.BLUE, "Used"), (False, style.LIGHT, "Not used")):
        part = table[table["used"] == used]
        if len(part):
            axes.bar(part["component"], part["variance_explained"], color=color, label=label)
    axes.plot(
        table["component"], table["cumulative"], "o-", color=style.INK, markersize=3, linewidth=1,
        label="Running total",
    )  # fmt: skip
    axes.set(ylim=(0, 1.03), xlabel="Principal component", ylabel="Variance explained")
    axes.set_xticks(table["component"][:: len(table) // 16 + 1])
    style.percent_axis(axes.yaxis)
    style.legend(axes, "center right")
    return figure


def reliability_findings(result: Result) -> list[str]:
    """The main coefficient, and the plain size of the disagreement."""
    opening = f"{len(result.facts['raters'])} ratings of {result.facts['patients']:,} patients"
    if "icc2" in result:
        error = number(result["measurement_error"].value)
        opening += f" varied within a patient with a standard deviation of {error}."
        name, main = "The intraclass correlation for absolute agreement", result["icc2"]
    else:
        opening += f" agreed exactly in {percent(result['agreement'].value)} of pairs."
        measure, main = next(iter(result.estimates.items()))
        name = _LABELS[measure]
    if main.value is None:
        return [opening, f"{name} is undefined: {main.note}."]
    value = with_interval(main.value, main.lower, main.upper)
    return [opening, f"{name} was {value}, where 0 is chance and 1 is perfect."]


def reliability_blocks(result: Result) -> list[Block]:
    """The coefficients, and where the raters differ."""
    columns = {"Estimate (95% CI)": result.estimates}
    shown: list[Block] = [
        estimates_table("estimates", "Reliability", columns, labels=_LABELS, percent=["agreement"])
    ]
    caption = "Patients with each pair of ratings. The raters agree on the diagonal."
    shown += own_chart(result, "ratings", caption, ratings)
    if "departures" in result.patient_tables:
        caption = "How far each rating lies from the mean rating of its patient."
        shown.append(Chart("departures", caption, partial(departures, result)))
    rows = [
        ForestRow(_LABELS[measure], estimate)
        for measure, estimate in result.estimates.items()
        if measure not in ("agreement", "measurement_error")
    ]
    draw = partial(forest, rows, "Reliability", reference=1)
    caption = "Coefficients of reliability, with 95% confidence intervals."
    shown.append(Chart("coefficients", caption, draw, in_report=len(shown) == 1))
    shown.append(own_table(result, "pairs", "Cohen's kappa for each pair of raters"))
    return [*shown, own_table(result, "raters", "Each rater's ratings")]


def ratings(result: Result) -> Figure:
    """The cross-table of two raters, shaded by the number of patients."""
    levels = [style.shortened(level, 16) for level in result.facts["levels"]]
    size = len(levels)
    counts = result.tables["ratings"]["patients"].to_numpy().reshape(size, size)
    margin = style.text_width(levels)
    rotated = margin > 3 / size
    left, bottom = 0.5 + margin, 0.5 + (margin if rotated else 0.1)
    figure, (axes,) = style.canvas(size=(left + 3.2, bottom + 3.15), left=left, bottom=bottom)
    axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto", origin="lower")
    step = size // 25 + 1
    axes.set_xticks(range(0, size, step), levels[::step], rotation=90 if rotated else 0)
    axes.set_yticks(range(0, size, step), levels[::step])
    first, second = (style.shortened(column_label(result, r), 45) for r in result.facts["raters"])
    axes.set(xlabel=second, ylabel=first)
    for (row, column), count in np.ndenumerate(counts) if size <= _MOST_COUNTS else ():
        style.write_cell(axes, row, column, f"{count:,}", count > 0.6 * counts.max())
    return figure


def departures(result: Result) -> Figure:
    """Each rating's distance from its patient's mean rating, against that mean."""
    table, raters = result.patient_tables["departures"], result.facts["raters"]
    table = table.iloc[:: len(table) * len(raters) // _MOST_POINTS + 1]
    named = len(raters) <= len(style.PALETTE)
    labels = [style.shortened(column_label(result, rater), 22, 2) for rater in raters]
    right = style.text_width(labels) + 0.7 if named else 0.2
    figure, (axes,) = style.canvas(size=(4.2 + right, 3.4), right=right)
    axes.axhline(0, color=style.GREY, linewidth=0.8, linestyle="--")
    for position, label in enumerate(labels):
        look = position if named else 0
        axes.scatter(
            table["mean"], table[f"rater_{position + 1}"], s=14, alpha=0.7, linewidth=0,
            label=label, color=style.PALETTE[look], marker="os^Dv<>"[look],
        )  # fmt: skip
    axes.set(xlabel="Patient's mean rating", ylabel="Rating minus that mean")
    if named:
        style.legend(axes, bbox_to_anchor=(1, 1))
    return figure
