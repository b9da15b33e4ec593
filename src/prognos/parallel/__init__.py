"""Draws, chunks, workers and failed resamples. Knows no concrete recipe."""
