"""Cross-validation of any method."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from chondra.errors import InputError, concerning, one_of
from chondra.evaluation.scoring import compare
from chondra.evaluation.ski10 import REFERENCE_ERRORS, Constants
from chondra.evaluation.splits import splits
from chondra.evaluation.summary import by_tissue, describe, plot_by_group
from chondra.io.datasets import Case, find_cases
from chondra.io.labels import read_labels
from chondra.io.output import check_empty_folder, write_text
from chondra.io.schemes import Scheme
from chondra.io.tables import write_table
from chondra.io.volumes import write_volume
from chondra.segmentation.cases import check_cases, read_pair
from chondra.segmentation.options import Method, Options, Recipe
from chondra.segmentation.segmenter import Model
from chondra.segmentation.training import learner
from chondra.work import progress


def crossval(
    dataset: str | Path,
    output: str | Path,
    *,
    method: Method,
    folds: int | None = None,
    train_first: int | None = None,
    test: Sequence[str] = (),
    constants: Constants = "organisers",
    label_scheme: Scheme | None = None,
    starts: int = 100,
    jitter_mm: float = 2.0,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Train and test by subject, and write the scores, tables and plots into a new folder.

    The default is the data set's own folds, or else each subject in turn. ``train_first`` trains on that
    many subjects and tests the rest; ``test`` holds patterns of the names of the test cases.
    For ``asm``, each image is fitted from ``starts`` pairs of clicks, each off by an SD of ``jitter_mm``.
    """
    output, recipe = Path(output), Recipe(method, **options)
    cases = find_cases(dataset, label_scheme, pictures=method == "asm")
    one_of(constants, REFERENCE_ERRORS, "set of SKI10 constants")
    check_empty_folder(output)
    with concerning(dataset):
        pairs = splits(cases, folds, train_first, test, recipe.seed)
    check_cases(cases)
    if method == "asm":
        from chondra.evaluation.asm_experiment import run_experiment

        return run_experiment(cases, pairs, recipe, starts, jitter_mm, output)
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        learn = learner(
            [case for case in cases if any(case in training for training, _ in pairs)], recipe, Path(scratch)
        )
        for fold, (training, tested) in enumerate(pairs, 1):
            model = learn(training)
            for case in progress(tested, f"Fold {fold} of {len(pairs)}"):
                tables.append(_tested(model, case, output, constants).assign(fold=fold))
    scores = pd.concat(tables, ignore_index=True).sort_values("case", kind="stable", ignore_index=True)
    write_table(scores, output / "scores.csv")
    write_table(by_tissue(scores).reset_index(), output / "summary.csv")
    plot_by_group(scores["dice"], scores["tissue"], "Dice", output / "dice.png")
    write_text(describe(scores) + "\n", output / "table.txt")
    return scores


def _tested(model: Model, case: Case, output: Path, constants: Constants) -> pd.DataFrame:
    scan, truth = read_pair(case)
    roi, failure = None if case.roi is None else read_labels(case.roi), None
    try:
        result = model.segment(scan)
        write_volume(result, output / f"labels-{case.name}.nii.gz")
    except InputError as error:
        # A knee that the method gives up on counts against it, and does not end the experiment.
        result, failure = truth.with_array(np.zeros_like(truth.array)), str(error)
    with concerning(case.labels):
        scores = compare(result, truth, roi=roi, constants=constants, case=case.name)
    return scores if failure is None else scores.assign(reason=failure)
