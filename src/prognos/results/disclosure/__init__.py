"""What may be written of a result, so that no figure describes only a few patients."""
