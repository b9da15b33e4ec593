"""How well fitted recipes will do in new patients: refit them in resamples, and correct."""
