"""Training any method on a data set."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from chondra.errors import InputError, concerning, one_of
from chondra.io.datasets import Case, find_cases
from chondra.io.output import check_output
from chondra.segmentation.models import Model
from chondra.segmentation.patchcut.settings import PRESETS, BoneSource, Preset
from chondra.work import in_threads

Method = Literal["patchcut", "network"]
FINE_TUNING_STEPS = 2000


@dataclass(frozen=True)
class Recipe:
    """A method with its options. ``bones`` is patchcut's, and ``steps`` the network's."""

    method: Method
    preset: Preset = "default"
    bones: BoneSource | None = None
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        one_of(self.method, get_args(Method), "method")
        one_of(self.preset, PRESETS, "preset")
        if (
            self.bones is not None
            and one_of(self.bones, get_args(BoneSource), "bone stage")
            and self.method != "patchcut"
        ):
            raise InputError("--bones applies to patchcut only; leave it out")
        if self.steps is not None and (self.method != "network" or self.steps < 1):
            raise InputError(
                "--steps must be positive and applies to the network only; change it or leave it out"
            )
        if self.method == "network" and self.preset != "default":
            raise InputError("the network has no paper preset; leave --preset out")
        if self.method == "network" and not (find_spec("torch") and find_spec("onnx")):
            raise InputError("training the network needs PyTorch; install chondra with its 'train' extra")


def learner(cases: list[Case], recipe: Recipe, checkpoints: Path) -> Callable[[list[Case]], Model]:
    """A function that trains on any subset of ``cases``. Work that subsets share is done once."""
    if recipe.method == "network":
        from chondra.segmentation.network.training.finetune import fine_tune

        return lambda subset: fine_tune(subset, recipe.steps or FINE_TUNING_STEPS, checkpoints, recipe.seed)

    from chondra.segmentation.patchcut.training import TrainingKnee, fit_patchcut, study_knee

    settings = replace(PRESETS[recipe.preset], bones=recipe.bones or PRESETS[recipe.preset].bones)

    def study(case: Case) -> TrainingKnee:
        scan, labels = case.read()
        with concerning(case.labels):
            return study_knee(scan, labels, settings, recipe.seed + cases.index(case))

    knees = dict(zip(cases, in_threads(study, cases, "Reading knees"), strict=True))
    return lambda subset: fit_patchcut([knees[case] for case in subset], settings, recipe.seed)


def train(
    dataset: str | Path,
    output: str | Path | None = None,
    *,
    method: Method,
    preset: Preset = "default",
    bones: BoneSource | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Model:
    """Learn from a folder of labelled knees, and write the model if ``output`` is given.

    A patchcut model holds pieces of its training scans. The network's checkpoints stay beside
    ``output`` until it is written, so the same call goes on after an interruption.
    """
    recipe, cases = Recipe(method, preset, bones, steps, seed), find_cases(dataset)
    if output is None:
        with tempfile.TemporaryDirectory() as scratch:
            return learner(cases, recipe, Path(scratch))(cases)
    output = Path(output)
    check_output(output, [path for case in cases for path in (case.image, case.labels)])
    checkpoints = output.with_name(f".{output.name}.checkpoints")
    model = learner(cases, recipe, checkpoints)(cases)
    model.save(output)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return model
