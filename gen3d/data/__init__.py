"""From files to batches: finding, preparing, caching and augmenting shapes."""
