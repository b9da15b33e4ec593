"""What new predictors would add (Schummers 2016)."""
