"""Caption metrics and their confidence intervals."""
