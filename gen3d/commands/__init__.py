"""The API: one module per job, from paths to results."""
