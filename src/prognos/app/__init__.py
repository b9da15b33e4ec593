"""`prognos app`: a view of the study file in the browser. It computes no statistic."""
