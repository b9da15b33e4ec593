"""`prognos models`."""

import sys
import textwrap
from pathlib import Path

from prognos.cli.options import Overwrite, new_command
from prognos.files import write_text
from prognos.study.folder import check_free, output_file

command = new_command(
    "models",
    """
    prognos models
    prognos models rea-icu
    prognos models results/model.json
    """,
)


@command.default
def models(
    model: str | None = None,
    /,
    *,
    out: str | None = None,
    json: bool = False,
    overwrite: Overwrite = False,
) -> None:
    """List the catalogue, or show one model.

    Parameters
    ----------
    model
        A name from the catalogue, or a model file: show its equation, inputs and source.
    out
        Also write the model to this .json file, or the list to this .csv file; or name a folder.
    json
        Print the list as JSON records, or the model as its model file.
    """
    from prognos.cli.printing import json_records
    from prognos.models.file import list_models, load_model, model_to_json
    from prognos.models.printing import describe_model

    if out is not None:
        file = output_file(out, "model.json" if model else "models.csv")
        text = (
            model_to_json(load_model(model).shared())
            if model
            else list_models().to_csv(index=False)
        )
        check_free([file], [Path(model)] if model else [], overwrite)
        write_text(file, text)
        print(f"Wrote {file}", file=sys.stderr)
    if model is not None:
        print((model_to_json if json else describe_model)(load_model(model).shared()))
    elif json:
        print(json_records([list_models()]))
    else:
        for entry in list_models().to_dict("records"):
            print(entry.pop("model"))
            for field, text in entry.items():
                line = f"  {str(field).title() + ':':12}{text}"
                print(textwrap.fill(line, 100, subsequent_indent=" " * 14))
        print("\n`prognos models NAME` shows a model's equation, with the units of its inputs.")
