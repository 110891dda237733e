"""Looking at and correcting labels in napari."""
