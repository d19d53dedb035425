"""The HTML report: a map of a collection, and what a run makes of it."""
