"""The networks: one module per representation, and the generative parts."""
