"""Classifiers that turn features into log-odds."""
