"""Impact studies: does using the model change care?"""

from prognos.impact.allocation import allocate
from prognos.impact.cluster_power import cluster_trial_power, stepped_wedge_power
from prognos.impact.cluster_trials import cluster_trial, stepped_wedge
from prognos.impact.decision_rule import decision_rule
from prognos.impact.time_series import interrupted_time_series, time_series_power

__all__ = [
    "allocate",
    "cluster_trial",
    "cluster_trial_power",
    "decision_rule",
    "interrupted_time_series",
    "stepped_wedge",
    "stepped_wedge_power",
    "time_series_power",
]
