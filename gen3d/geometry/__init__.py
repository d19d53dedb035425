"""Geometry on the CPU, without torch: frames, voxels, points, views and surfaces."""
