"""A first run that needs no data."""

from pathlib import Path

import pandas as pd

from chondra.evaluation.scoring import evaluate
from chondra.io.volumes import write_volume
from chondra.segmentation.models import segment
from chondra.simulation.dataset import simulate_knee


def demo(output: str | Path = "chondra-demo") -> pd.DataFrame:
    """Simulate a knee, segment it with the built-in model, and score the result against the truth."""
    scan, truth, labels = (
        Path(output) / f"{name}.nii.gz" for name in ("simulated", "simulated-truth", "simulated-labels")
    )
    knee = simulate_knee("dess", seed=1, severity=0.4)
    write_volume(knee.scan, scan)
    write_volume(knee.labels, truth)
    segment(scan, labels)
    return evaluate(labels, truth, output=Path(output) / "simulated-scores.csv")
