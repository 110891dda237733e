"""Simulated knee MRI with true labels: shapes, then tissues, then contrast, then acquisition."""
