"""Compiled array routines. They know voxels and spacing, and nothing of files or jobs."""
