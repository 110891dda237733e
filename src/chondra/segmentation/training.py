"""Training any method on a data set."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from chondra.errors import concerning
from chondra.io.datasets import Case, find_cases
from chondra.io.output import check_output
from chondra.io.schemes import Scheme
from chondra.segmentation.cases import check_cases, read_case
from chondra.segmentation.options import Method, Options, Recipe
from chondra.segmentation.patchcut.settings import PRESETS
from chondra.segmentation.segmenter import Model
from chondra.work import in_threads

if TYPE_CHECKING:
    from chondra.segmentation.asm.model import AsmModel

FINE_TUNING_STEPS = 2000


def learner(cases: list[Case], recipe: Recipe, checkpoints: Path) -> Callable[[list[Case]], Model]:
    """A function that trains on any subset of ``cases``. Work that subsets share is done once."""
    if recipe.method == "network":
        from chondra.segmentation.network.training.finetune import fine_tune

        return lambda subset: fine_tune(subset, recipe.steps or FINE_TUNING_STEPS, checkpoints, recipe.seed)

    from chondra.segmentation.patchcut.training import TrainingKnee, fit_patchcut, study_knee

    settings = replace(PRESETS[recipe.preset], bones=recipe.bones or PRESETS[recipe.preset].bones)

    def study(case: Case) -> TrainingKnee:
        scan, labels = read_case(case)
        with concerning(case.labels):
            return study_knee(scan, labels, settings, recipe.seed + cases.index(case))

    knees = dict(zip(cases, in_threads(study, cases, "Reading knees"), strict=True))
    return lambda subset: fit_patchcut([knees[case] for case in subset], settings, recipe.seed)


def train(
    dataset: str | Path,
    output: str | Path | None = None,
    *,
    method: Method,
    label_scheme: Scheme | None = None,
    **options: Unpack[Options],
) -> "Model | AsmModel":
    """Learn from a folder of labelled knees, and write the model if ``output`` is given.

    A patchcut model holds pieces of its training scans. The network's checkpoints stay beside
    ``output`` until it is written, so the same call goes on after an interruption.
    """
    recipe, cases = Recipe(method, **options), find_cases(dataset, label_scheme, pictures=method == "asm")
    if output is None:
        with tempfile.TemporaryDirectory() as scratch:
            return _trained(cases, recipe, Path(scratch))
    output = Path(output)
    check_output(output, [path for case in cases for path in (case.image, case.labels)])
    checkpoints = output.with_name(f".{output.name}.checkpoints")
    model = _trained(cases, recipe, checkpoints)
    model.save(output)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return model


def _trained(cases: list[Case], recipe: Recipe, checkpoints: Path) -> "Model | AsmModel":
    check_cases(cases)
    if recipe.method != "asm":
        return learner(cases, recipe, checkpoints)(cases)
    from chondra.segmentation.asm.slices import slices_of_case
    from chondra.segmentation.asm.training import fit_asm

    knees = in_threads(lambda case: slices_of_case(case, recipe.pixel_mm), cases, "Reading knees")
    return fit_asm([knees], recipe.preset, recipe.variant, recipe.seed)
