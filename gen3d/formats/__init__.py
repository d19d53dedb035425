"""Files to shapes and back, without torch."""
