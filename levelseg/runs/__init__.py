"""A job from files to files: check, read, compute, time, write and report. The commands and batches share it."""
