"""Fibre bundles from diffusion tensors (Liu and Yu 2013, section 5.2)."""
