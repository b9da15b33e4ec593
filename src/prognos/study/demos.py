"""The files of the example studies, by name."""

from importlib.resources import files


def breast_cancer() -> dict[str, bytes]:
    """A development and a validation in real patients."""
    sources = {
        "study.toml": "study/demo.toml",
        "rotterdam.csv": "datasets/rotterdam.csv",
        "gbsg.csv": "datasets/gbsg.csv",
        "DATA-NOTICE.md": "datasets/NOTICE.md",
    }
    return {name: (files("prognos") / source).read_bytes() for name, source in sources.items()}


def synthetic_cohorts() -> dict[str, bytes]:
    """Published models, validated in six invented cohorts."""
    from prognos.datasets.synthetic import invented_files

    study = files("prognos") / "study/demo_cohorts.toml"
    return {"study.toml": study.read_bytes(), **invented_files()}
