"""The process that computes for Slicer. `protocol` and `channel` import with Slicer's own packages alone."""
