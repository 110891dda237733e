"""González 2014's experiment: every variant, from many perturbed starts, on one slice of each knee."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from chondra.errors import InputError
from chondra.evaluation.asm_report import Example, write_report
from chondra.evaluation.metrics import overlap
from chondra.io.datasets import Case
from chondra.segmentation.asm.appearance import fit_appearance
from chondra.segmentation.asm.curves import Points, filled
from chondra.segmentation.asm.landmarks import DENSE_COUNT
from chondra.segmentation.asm.search import Fit, PaperSearch
from chondra.segmentation.asm.section import PIXEL_MM
from chondra.segmentation.asm.settings import paper_variants
from chondra.segmentation.asm.slices import LabelledSlice, slices_of_case
from chondra.segmentation.asm.tracing import Tracer
from chondra.segmentation.asm.training import descriptions, fit_edge_classifiers, longest_band, shape_model
from chondra.segmentation.options import Recipe
from chondra.work import in_threads


class _Score(NamedTuple):
    """A row of the table."""

    case: str
    subject: str
    variant: str
    start: int
    dice: float
    hausdorff_mm: float
    converged: bool


@dataclass
class _Trials:
    scores: list[_Score] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)

    def run(self, case: Case, truth: LabelledSlice, name: str, search: Callable[[Points], Fit], clicks: Points) -> None:
        fits = [search(ends) for ends in clicks]
        mask = truth.mask > 0.5
        dice = [overlap(filled(fit.outline.polygon, mask.shape), mask).dice for fit in fits]
        for start, fit in enumerate(fits):
            distance_mm = hausdorff(fit.outline.resampled(DENSE_COUNT).polygon, truth.outline.polygon) * PIXEL_MM
            self.scores.append(_Score(case.name, case.subject, name, start, dice[start], distance_mm, fit.converged))
        best, worst = fits[int(np.argmax(dice))], fits[int(np.argmin(dice))]
        self.examples.append(Example(case.name, name, truth, best.outline, worst.outline, min(dice)))


def run_experiment(
    cases: list[Case],
    pairs: list[tuple[list[Case], list[Case]]],
    recipe: Recipe,
    starts: int,
    jitter_mm: float,
    output: Path,
) -> pd.DataFrame:
    """A row for each fit. The default preset is a twelfth variant, unless the paper's preset is asked for."""
    if starts < 2 or not jitter_mm > 0:
        raise InputError("the experiment needs at least 2 starts and some jitter; raise --starts or --jitter-mm")
    slices = in_threads(lambda case: slices_of_case(case, recipe.pixel_mm), cases, "Reading knees")
    images = [longest_band(knee) for knee in slices]
    variants = paper_variants("median-lbp-count" if recipe.appearance == "median-lbp-count" else "median-lbp")
    described = {variant: descriptions(images, variant) for variant in variants}
    rng = np.random.default_rng(recipe.seed)
    click_errors = rng.normal(0, jitter_mm / PIXEL_MM, (len(cases), starts, 2, 2)) @ (1, 1j)

    def fold(pair: tuple[list[Case], list[Case]]) -> _Trials:
        training, tested = ([cases.index(case) for case in part] for part in pair)
        paper_shape = shape_model([images[n] for n in training])
        tracer_model = None
        if recipe.preset != "paper":
            all_slices = [one for n in training for one in slices[n]]
            tracer_model = shape_model(all_slices), fit_edge_classifiers(all_slices, recipe.seed)
        trials = _Trials()
        for n in tested:
            truth = images[n]
            clicks = truth.outline.inner[[0, -1]] + click_errors[n]
            for variant in variants:
                appearance = fit_appearance(described[variant][training], variant)
                search = PaperSearch(truth.image, paper_shape, appearance, variant)
                trials.run(cases[n], truth, variant.name, search, clicks)
            if tracer_model:
                trials.run(cases[n], truth, "default", Tracer(truth.image, *tracer_model), clicks)
        return trials

    folds = in_threads(fold, pairs, "Fitting")
    scores = pd.DataFrame([score for trials in folds for score in trials.scores])
    shapes = np.array([image.outline.landmarks for image in images])
    write_report(scores, [example for trials in folds for example in trials.examples], shapes, output)
    return scores


def hausdorff(first: Points, second: Points) -> float:
    """Eq. 18 to 20. For so few points, all the distances are quicker than ``directed_hausdorff``."""
    squared = cdist(*(np.column_stack([points.real, points.imag]) for points in (first, second)), "sqeuclidean")
    return math.sqrt(max(squared.min(axis=0).max(), squared.min(axis=1).max()))
