"""Each job's settings, declared once. Slicer's process imports these, so they need only the standard library."""
