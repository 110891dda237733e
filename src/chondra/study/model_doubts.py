"""The model's own doubts about its labels."""

import numpy as np

from chondra.findings import doubt
from chondra.sampling.separable import regrid
from chondra.segmentation.models import Segmentation
from chondra.segmentation.survey import Sighting
from chondra.tissues import Tissue
from chondra.volume import LabelMap

LEAST_CONFIDENCE = 0.94
LEAST_AGREEMENT = 0.88


def agreement(labels: LabelMap, sighting: Sighting) -> float:
    """The lowest Dice between a bone of the upright result and of the first, coarse look."""
    rough, scores = sighting.labels, [1.0]
    for bone in (Tissue.FEMUR, Tissue.TIBIA):
        drawn, seen = regrid(labels.mask(bone), rough.grid).array > 0.5, rough.array == bone
        if drawn.any():
            scores.append(2 * np.count_nonzero(drawn & seen) / (drawn.sum() + seen.sum()))
    return float(min(scores))


def report_model_doubts(result: Segmentation) -> None:
    for sighting in result.knees:
        if (confidence := sighting.confidence) < LEAST_CONFIDENCE:
            doubt(
                "unsure", f"The model is unsure of the bones (confidence {confidence:.2f}); look for motion or noise."
            )
        if (overlap := agreement(result.labels.moved(result.turn).upright(), sighting)) < LEAST_AGREEMENT:
            doubt("stages-disagree", f"The model's two stages disagree about the bones (Dice {overlap:.2f}).")
