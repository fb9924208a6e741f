"""What users get: an `Estimate`, a `Decision`, a `Ranking` or a `Forecast`, with their warnings."""
