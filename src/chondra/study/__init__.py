"""Whole jobs: several steps for one knee or many."""
