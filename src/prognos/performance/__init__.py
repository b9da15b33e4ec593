"""The one evaluation of fixed predictions, and its tables."""
