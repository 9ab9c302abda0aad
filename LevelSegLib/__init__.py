"""What both Slicer modules share. Nothing here may import numba: all computing happens in the worker."""
