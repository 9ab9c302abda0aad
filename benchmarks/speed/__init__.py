"""The time and memory of every feature, through every interface, beside its peers. See docs/speed.md."""
