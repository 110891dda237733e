"""González 2014's experiment: every variant, from many perturbed starts, on one slice of each knee."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from chondra.arrays import Array
from chondra.compiled import compiled
from chondra.errors import InputError
from chondra.evaluation.asm_report import Example, write_report
from chondra.evaluation.metrics import overlap
from chondra.io.datasets import Case
from chondra.segmentation.asm.appearance import fit_appearance
from chondra.segmentation.asm.curves import filled
from chondra.segmentation.asm.landmarks import DENSE_COUNT
from chondra.segmentation.asm.search import Fit, PaperSearch
from chondra.segmentation.asm.section import PIXEL_MM
from chondra.segmentation.asm.settings import paper_variants
from chondra.segmentation.asm.slices import LabelledSlice, slices_of_case
from chondra.segmentation.asm.tracing import Tracer
from chondra.segmentation.asm.training import descriptions, learnt_appearance, longest_band, shape_model
from chondra.segmentation.options import Recipe
from chondra.work import in_threads


@dataclass
class _Trials:
    rows: list[tuple[str, str, str, int, float, float, bool]] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)

    def run(self, case: Case, truth: LabelledSlice, name: str, search: Callable[[Array], Fit], clicks: Array) -> None:
        fits, mask, border = [search(ends) for ends in clicks], truth.mask > 0.5, truth.outline.polygon
        dice = [overlap(filled(fit.outline.polygon, mask.shape), mask).dice for fit in fits]
        for start, fit in enumerate(fits):
            distance = hausdorff(fit.outline.resampled(DENSE_COUNT).polygon, border) * PIXEL_MM
            self.rows.append((case.name, case.subject, name, start, dice[start], distance, fit.converged))
        best, worst = (fits[int(pick(dice))].outline for pick in (np.argmax, np.argmin))
        self.examples.append(Example(case.name, name, truth, best, worst, min(dice)))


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
    knees = dict(
        zip(cases, in_threads(lambda case: slices_of_case(case, recipe.pixel_mm), cases, "Reading knees"), strict=True)
    )
    images = [longest_band(knees[case]) for case in cases]
    variants = paper_variants("median-lbp-count" if recipe.appearance == "median-lbp-count" else "median-lbp")
    described = {variant: descriptions(images, variant) for variant in variants}
    errors = np.random.default_rng(recipe.seed).normal(0, jitter_mm / PIXEL_MM, (len(cases), starts, 2, 2)) @ (1, 1j)

    def fold(pair: tuple[list[Case], list[Case]]) -> _Trials:
        trials, training = _Trials(), [cases.index(case) for case in pair[0]]
        shape, slices = shape_model([images[n] for n in training]), [one for case in pair[0] for one in knees[case]]
        learnt = None if recipe.preset == "paper" else (shape_model(slices), learnt_appearance(slices, recipe.seed))
        for case in pair[1]:
            truth = images[cases.index(case)]
            clicks = truth.outline.inner[[0, -1]] + errors[cases.index(case)]
            for variant in variants:
                appearance = fit_appearance(described[variant][training], variant)
                trials.run(case, truth, variant.name, PaperSearch(truth.image, shape, appearance, variant), clicks)
            if learnt:
                trials.run(case, truth, "default", Tracer(truth.image, *learnt), clicks)
        return trials

    folds = in_threads(fold, pairs, "Fitting")
    columns = ["case", "subject", "variant", "start", "dice", "hausdorff_mm", "converged"]
    scores = pd.DataFrame([row for trials in folds for row in trials.rows], columns=columns)
    shapes = np.array([image.outline.landmarks for image in images])
    write_report(scores, [example for trials in folds for example in trials.examples], shapes, output)
    return scores


@compiled
def hausdorff(first: Array, second: Array) -> float:
    """Eq. 18 to 20, for two sets of complex points."""
    from_first, from_second = np.full(len(first), np.inf), np.full(len(second), np.inf)
    for i in range(len(first)):
        for j in range(len(second)):
            squared = (first[i].real - second[j].real) ** 2 + (first[i].imag - second[j].imag) ** 2
            from_first[i], from_second[j] = min(from_first[i], squared), min(from_second[j], squared)
    return float(np.sqrt(max(from_first.max(), from_second.max())))
