"""A development or an update: the model, its performance, and its stability."""

from functools import partial

from prognos.models.equation import Equation
from prognos.presentation import findings as words
from prognos.presentation import wording
from prognos.presentation.baselines import baseline_blocks
from prognos.presentation.blocks import (
    Block,
    Chart,
    Heading,
    Paragraph,
    Table,
    Verbatim,
    is_reported,
)
from prognos.presentation.checks import check_blocks
from prognos.presentation.figures.effects import (
    MOST_PANELS,
    coefficients,
    cut_short,
    effects,
    inclusion,
)
from prognos.presentation.figures.instability import instability
from prognos.presentation.figures.tree import tree
from prognos.presentation.forms_and_penalty import form_blocks, penalty_blocks
from prognos.presentation.performance import (
    is_internally_validated,
    optimism_tables,
    performance_blocks,
    performance_tables,
)
from prognos.presentation.sections.cohorts import heterogeneity, performance_by_cohort
from prognos.presentation.tables import frame_table
from prognos.presentation.terms import readable_alone, term_labels
from prognos.presentation.updating import update_blocks, update_finding
from prognos.results.result import Result

_HEADINGS = {
    "loglik": "Log likelihood",
    "loglik_null": "Without predictors",
    "chi_square": "Likelihood ratio χ²",
    "penalised_loglik": "Penalised log likelihood",
    "unshrunk": "Before shrinkage",
}
_INTERACTIONS = (
    "A term that is also in an interaction (×) has this effect only where the other term is 0, "
    "or at its reference level."
)


def findings(result: Result) -> list[str]:
    """What was built, and how well it can be expected to do."""
    verb = "updated" if result.facts.get("update") else "developed"
    sentences = [
        words.opening(result, f"The model was {verb}"),
        update_finding(result),
        _inputs(result),
    ]
    if is_internally_validated(result):
        lead = "Internal validation estimates its performance in new patients like these."
        sentences += [f"{lead} {words.discrimination(result)}".strip(), words.spread(result)]
        sentences.append(heterogeneity(result))
    else:
        lead = "It was not validated, so it will probably do worse in new patients than here."
        sentences.append(f"{lead} {words.discrimination(result)}".strip())
    return list(filter(None, [*sentences, _stability(result), words.cautions(result)]))


def _inputs(result: Result) -> str:
    if result.model is None:
        return ""
    names = [wording.column_label(result, name) for name in result.model.predictors]
    if len(names) > 12:
        return f"It uses {len(names)} predictors."
    return f"Its predictors: {wording.joined(names)}." if names else "It has no predictors."


def _stability(result: Result) -> str:
    if "mape" not in result or (error := result["mape"].value) is None:
        return ""
    size = (
        wording.number(error)
        if wording.is_continuous(result)
        else f"{100 * error:.1f} percentage points"
    )
    return f"Rebuilding the model in resamples moved a patient's prediction by {size} on average."


def blocks(result: Result) -> list[Block]:
    """Each group of blocks that the result has, under its heading."""
    groups: dict[str, list[Block]] = {
        "The update": update_blocks(result),
        "The model": _model(result),
        "Performance": [
            *performance_tables(result),
            *optimism_tables(result, decimals=3),
            *performance_blocks(result),
        ],
        "Cohorts left out in turn": performance_by_cohort(result)
        if "cohorts" in result.facts
        else [],
        "Selection": _selection(result),
        "Forms of the predictors": form_blocks(result),
        "Penalty": penalty_blocks(result),
        "Stability": _stability_blocks(result),
        "Checks": check_blocks(result),
    }
    filled = {title: group for title, group in groups.items() if any(map(is_reported, group))}
    return [block for title, group in filled.items() for block in (Heading(title), *group)]


def _model(result: Result) -> list[Block]:
    tables = result.tables
    blocks: list[Block] = []
    if len(tables.get("coefficients", ())):
        blocks.append(_coefficients(result))
    if "tree" in tables:
        caption = "The tree: each group's condition, prediction and patients."
        blocks.append(Chart("tree", caption, partial(tree, result), ("tree",)))
    if "fit" in tables:
        caption = (
            "Fit before any shrinkage." if "shrinkage_factor" in result else "Fit of the model."
        )
        blocks.append(frame_table("fit", caption, tables["fit"], headings=_HEADINGS))
    if isinstance(result.model, Equation):
        lead = "The whole equation, in which LP is the linear predictor:"
        blocks += [Paragraph(lead), Verbatim(str(result.model)), *baseline_blocks(result.model)]
    if len(tables.get("effects", ())):
        many = tables["effects"]["predictor"].nunique() > MOST_PANELS
        caption = (
            f"Effect of {f'the first {MOST_PANELS} predictors' if many else 'each predictor'}, "
            "with the others at typical values."
        )
        if tables["effects"]["lower"].notna().any():
            caption += " Bands and bars are 95% confidence intervals."
        blocks.append(Chart("effects", caption, partial(effects, result), ("effects",)))
    if "coefficients" in tables and readable_alone(result).any():
        caption = "Effect of each level or unit, curves apart"
        caption += ", with 95% confidence intervals." if "lower" in tables["coefficients"] else "."
        caption += cut_short(readable_alone(result).sum())
        blocks.append(Chart("coefficients", caption, partial(coefficients, result)))
    return blocks


def _coefficients(result: Result) -> Table:
    table = result.tables["coefficients"]
    order = ["cause", "term", "coefficient", "lower", "upper", "se", "ratio"]
    order += ["ratio_lower", "ratio_upper", "p"]
    table = table[
        [name for name in dict.fromkeys([*order, *table.columns]) if name in table]
    ].copy()
    footnotes = []
    table.loc[~readable_alone(result), table.columns.str.contains("ratio")] = None
    if table["term"].str.endswith("'").any():
        footnotes.append(
            "A prime (') marks a further term of a spline. A spline's terms mean nothing alone, so "
            "they have no ratio: read its curve in the figure of effects."
        )
    if result.facts.get("curve_columns"):
        footnotes.append(
            "A power of a predictor has no ratio: read its curve in the figure of effects."
        )
    table["term"] = term_labels(result, table["term"])
    if table["term"].str.contains(" × ").any():
        footnotes.append(_INTERACTIONS)
    headings = _HEADINGS | {"ratio": wording.plain(result.facts.get("ratio_name") or "ratio")}
    caption = "Coefficients of the model."
    return frame_table(
        "coefficients",
        caption,
        table,
        headings=headings,
        decimals={"ratio": 2},
        footnotes=footnotes,
    )


def _selection(result: Result) -> list[Block]:
    blocks: list[Block] = []
    if (steps := result.tables.get("selection")) is not None:
        blocks.append(
            frame_table(
                "selection", "Steps of the selection.", steps, headings={"chi_square": "χ²"}
            )
        )
    if len(result.tables.get("inclusion", ())):
        caption = "How often each term was selected when the selection was repeated in resamples."
        caption += cut_short(len(result.tables["inclusion"]))
        blocks.append(Chart("inclusion", caption, partial(inclusion, result), ("inclusion",)))
    return blocks


def _stability_blocks(result: Result) -> list[Block]:
    blocks: list[Block] = []
    if "instability" in result.tables:
        caption = (
            "Instability of the predictions (Riley and Collins 2023), a point for each of "
            f"{len(result.tables['instability']):,} patients. A: the limits of the middle 95% of "
            "the predictions of models rebuilt in resamples. B: their mean absolute difference "
            "from the final model's prediction."
        )
        if (threshold := result.facts.get("instability_threshold")) is not None:
            caption += (
                f" C: how often they fall on the other side of {wording.chosen_percent(threshold)}."
            )
        blocks.append(Chart("instability", caption, partial(instability, result), ("instability",)))
    if (fit_problems := result.tables.get("resample_troubles")) is not None:
        blocks.append(
            frame_table(
                "resample_troubles", "Resamples that needed care.", fit_problems, percent=["share"]
            )
        )
    return blocks
