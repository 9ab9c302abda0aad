"""The steps between scans as acquired and `levelseg.tumor.prepare.Prepared`."""
