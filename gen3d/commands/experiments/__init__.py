"""The papers' experiments, for `gen3d reproduce`. Each row is a recipe with a few settings changed."""
