"""Cartilage thickness, area and volume by region, from label maps."""
