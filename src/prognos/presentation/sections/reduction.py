"""Outcome-blind reduction of predictors: screening, clusters and components."""

from functools import partial

import numpy as np

from prognos.errors import listed
from prognos.presentation.blocks import Block, Chart
from prognos.presentation.figures import style
from prognos.presentation.figures.style import Figure
from prognos.presentation.tables import frame_table, own_table
from prognos.presentation.wording import column_label, percent
from prognos.results.result import Result

_MOST_LABELS = 120


def findings(result: Result) -> list[str]:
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


def blocks(result: Result) -> list[Block]:
    """Screening, clusters and components, then the formulas that use them."""
    tables, shares = result.tables, ["missing", "commonest_value", "variance_explained"]
    clusters = tables["clusters"].drop(columns="term")
    short = {name: name.replace("component_", "PC") for name in tables["loadings"].columns[1:]}
    return [
        own_table(
            result,
            "screening",
            "Screening of the candidate predictors",
            percent=shares,
            decimals={"skewness": 1},
            footnotes=["Skewness applies to numbers with more than two values."],
        ),
        Chart(
            "clusters",
            "Predictors that join to the left of the dashed line form one cluster.",
            partial(cluster_tree, result),
        ),
        frame_table(
            "clusters",
            "Clusters of predictors",
            clusters,
            percent=shares,
            footnotes=["A cluster's score is the first principal component of its members."],
        ),
        Chart(
            "components",
            "The share of the predictors' variance in each principal component.",
            partial(variance_explained, result),
            ("components",),
        ),
        own_table(
            result,
            "loadings",
            "Loadings of the components",
            headings=short,
            decimals=dict.fromkeys(short, 2),
        ),
        own_table(result, "formulas", "Formulas to develop a model with"),
    ]


def cluster_tree(result: Result) -> Figure:
    """The tree of predictors. Branches that join before the dashed line form a cluster."""
    tree, cut = result.facts["tree"], result.facts["similarity"]
    count = len(tree["leaves"])
    labels = [style.shortened(column_label(result, tree["leaves"][at])) for at in tree["order"]]
    labels = labels if count <= _MOST_LABELS else []
    left = style.text_width(labels) + 0.3
    height = 0.9 + 0.19 * min(count, _MOST_LABELS)
    figure, (axes,) = style.canvas(size=(left + 3.8, height), left=left)
    ends = [(1.0, float(line)) for line in np.argsort(tree["order"])]
    for first, second, similarity in tree["merges"]:
        (x1, y1), (x2, y2) = ends[int(first)], ends[int(second)]
        color = style.BLUE if similarity >= cut else style.GREY
        axes.plot([x1, similarity, similarity, x2], [y1, y1, y2, y2], color=color, linewidth=1.1)
        ends.append((similarity, (y1 + y2) / 2))
    axes.axvline(cut, color=style.VERMILION, linewidth=0.8, linestyle="--")
    axes.set(xlim=(1, -0.02), ylim=(count - 0.4, -0.6), xlabel="Squared rank correlation")
    axes.set_yticks(range(len(labels)), labels)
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
