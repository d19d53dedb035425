"""The one training loop, run folders and TensorBoard."""
