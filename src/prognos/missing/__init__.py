"""How the verbs apply `missing=`, and pool over imputations."""
