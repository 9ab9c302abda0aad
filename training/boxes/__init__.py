"""Training of the network that weighs the cues: `python -m training.boxes --help`."""
