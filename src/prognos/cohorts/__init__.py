"""Models validated in several cohorts, and their performance pooled."""
