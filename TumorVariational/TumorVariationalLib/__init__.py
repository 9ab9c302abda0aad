"""The module's logic, panel and self-test."""
