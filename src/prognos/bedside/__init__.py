"""A model taken apart by predictor: points scores and the scales of nomograms."""
