"""A first run that needs no data."""

from pathlib import Path

import pandas as pd

from chondra.io.volumes import write_volume
from chondra.simulation.dataset import simulate_knee
from chondra.study.cohort import analyze


def demo(output: str | Path = "chondra-demo") -> pd.DataFrame:
    """Simulate a knee with osteoarthritis and analyse it. The scan and its true labels go into ``simulation``."""
    knee, folder = simulate_knee("dess", seed=3, severity=0.6), Path(output) / "simulation"
    write_volume(knee.scan, folder / "image-simulated.nii.gz")
    write_volume(knee.labels, folder / "labels-simulated.nii.gz")
    return analyze(folder / "image-simulated.nii.gz", output, simulated=True)
