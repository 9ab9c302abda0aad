"""What a run reports: a JSON record, pictures, and HTML pages. None of them holds a path or a header's text."""
