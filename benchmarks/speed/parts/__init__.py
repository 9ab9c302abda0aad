"""One part a file. Each has `rows(bench)`."""
