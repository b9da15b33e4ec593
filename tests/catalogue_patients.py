"""Patients on the boundaries of each catalogue model, with other implementations' results."""

import json
from pathlib import Path

_FILE = json.loads((Path(__file__).parent / "catalogue_patients.json").read_text("utf-8"))
PATIENTS = {
    name: [
        patient | {"inputs": dict(zip(entry["inputs"], patient["inputs"], strict=True))}
        for patient in entry["patients"]
    ]
    for name, entry in _FILE.items()
}
FORMULAS = {name: PATIENTS.pop(name) for name in ("bmi", "egfr_ckd_epi2021")}
