"""Scans, data sets and model files: the only code that knows formats."""
