"""Brain tumours from MRI (Cobzas et al. 2007)."""
