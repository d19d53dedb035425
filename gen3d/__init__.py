"""Learn from a folder of 3D shapes with no labels."""
