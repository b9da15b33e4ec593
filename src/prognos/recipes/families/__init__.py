"""One file for each kind of regression: its likelihood, its `Family` and its recipe."""
