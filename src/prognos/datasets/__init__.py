"""Cohorts for examples. NOTICE.md, in this folder, gives the real ones' credit and licence."""

from pathlib import Path

import pandas as pd

from prognos.errors import check_choice

_BREAST = {
    "status": "Recurrence or death",
    "postmenopausal": "Postmenopausal",
    "size": "Tumour size",
    "grade": "Tumour grade",
    "nodes": "Positive lymph nodes",
    "pgr": "Progesterone receptors (fmol/l)",
    "er": "Oestrogen receptors (fmol/l)",
    "hormone_therapy": "Hormone therapy",
}
_COMMON = {"years": "Follow-up (years)", "age": "Age (years)", "sex": "Sex"}
_LABELS = {
    "rotterdam": _BREAST | {"chemotherapy": "Chemotherapy", "surgery_year": "Year of surgery"},
    "gbsg": _BREAST,
    "pbcseq": {
        "status": "Death",
        "visit_year": "Time of the visit (years)",
        "bilirubin": "Bilirubin (mg/dl)",
        "albumin": "Albumin (g/dl)",
        "cholesterol": "Cholesterol (mg/dl)",
    },
    "pbc": {
        "status": "Death",
        "edema": "Oedema score",
        "ascites": "Ascites",
        "hepatomegaly": "Hepatomegaly",
        "spiders": "Spider naevi",
        "bilirubin": "Bilirubin (mg/dl)",
        "albumin": "Albumin (g/dl)",
        "protime": "Prothrombin time",
        "cholesterol": "Cholesterol (mg/dl)",
        "triglycerides": "Triglycerides (mg/dl)",
        "copper": "Urine copper (µg/day)",
        "alkaline_phosphatase": "Alkaline phosphatase (U/l)",
        "ast": "Aspartate aminotransferase (U/ml)",
        "platelets": "Platelet count",
        "stage": "Histological stage",
    },
    "mgus2": {
        "status": "Progression",
        "haemoglobin": "Haemoglobin",
        "creatinine": "Creatinine",
        "m_spike": "Monoclonal spike",
        "diagnosis_year": "Year of diagnosis",
    },
    "nwtco": {
        "study": "Study",
        "relapse": "Relapse",
        "age": "Age (months)",
        "stage": "Stage",
        "histology": "Histology, central laboratory",
        "local_histology": "Histology, local laboratory",
    },
}


def path(name: str) -> Path:
    """Where the CSV file of a data set is.

    Args:
        name: "rotterdam", "gbsg", "pbc", "mgus2" or "nwtco".

    Example:
        >>> pg.datasets.path("gbsg").name
        'gbsg.csv'
    """
    check_choice("The data set", name, _LABELS)
    return Path(__file__).with_name(f"{name}.csv")


def rotterdam() -> pd.DataFrame:
    """2,982 women with primary breast cancer. `status` is 1 for recurrence or death at `years`.

    Example:
        >>> pg.datasets.rotterdam()["status"].value_counts().to_dict()
        {1: 1713, 0: 1269}
    """
    return _read("rotterdam")


def gbsg() -> pd.DataFrame:
    """686 German women with node-positive breast cancer, coded as `rotterdam` is.

    Example:
        >>> pg.datasets.gbsg()["status"].value_counts().to_dict()
        {0: 387, 1: 299}
    """
    return _read("gbsg")


def pbc() -> pd.DataFrame:
    """418 patients with primary biliary cholangitis. `status` is 1 for death at `years`.

    Many laboratory values are missing.

    Example:
        >>> pg.datasets.pbc()["copper"].isna().sum().item()
        108
    """
    return _read("pbc")


def pbcseq() -> pd.DataFrame:
    """1,945 visits of 312 of the patients in `pbc`, each at `visit_year` since their entry.

    `status` is 1 for death at `years`, and `age` is that at entry.

    Example:
        >>> pg.datasets.pbcseq()["id"].nunique()
        312
    """
    return _read("pbcseq")


def mgus2() -> pd.DataFrame:
    """1,384 patients with monoclonal gammopathy, a few with missing laboratory values.

    `status` is 1 for progression and 2 for death without it, a competing event.

    Example:
        >>> pg.datasets.mgus2()["status"].value_counts().to_dict()
        {2: 860, 0: 409, 1: 115}
    """
    return _read("mgus2")


def nwtco() -> pd.DataFrame:
    """4,028 children with Wilms' tumour in two studies. `relapse` is a binary outcome.

    Example:
        >>> pg.datasets.nwtco()["relapse"].value_counts().to_dict()
        {0: 3457, 1: 571}
    """
    return _read("nwtco")


def synthetic_pregnancies(seed: int = 0) -> dict[str, pd.DataFrame]:
    """Six SYNTHETIC cohorts of pregnancies, by name, that differ in what they record and how.

    `pe` is pre-eclampsia and `delivery` the week of delivery. No row is a real woman.

    Args:
        seed: Another seed gives other women.

    Example:
        >>> pg.datasets.synthetic_pregnancies()["rowan"].shape
        (400, 19)
    """
    from prognos.datasets.synthetic import invented_cohorts

    return invented_cohorts(seed)


def synthetic_pneumonia(seed: int = 0) -> pd.DataFrame:
    """1,500 SYNTHETIC admissions with pneumonia, with the items of CURB-65. No row is real.

    `died` is death within 30 days, and `urea` is in mmol/L.

    Args:
        seed: Another seed gives other patients.

    Example:
        >>> pg.datasets.synthetic_pneumonia().shape
        (1500, 8)
    """
    from prognos.datasets.pneumonia import invented_admissions

    table = invented_admissions(seed)
    table.attrs["labels"] = {"died": "Death within 30 days"}
    return table


def _read(name: str) -> pd.DataFrame:
    frame = pd.read_csv(path(name))
    labels = _COMMON | _LABELS[name]
    frame.attrs["labels"] = {column: labels[column] for column in frame if column in labels}
    return frame
