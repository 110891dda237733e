"""Learning a two-click model."""

import math

import numpy as np

from chondra.arrays import Array
from chondra.segmentation.asm.appearance import describe_landmarks, fit_appearance
from chondra.segmentation.asm.edge_classifiers import EdgeClassifiers, cartilage_samples, edge_samples
from chondra.segmentation.asm.model import AsmModel, AsmParameters
from chondra.segmentation.asm.settings import Variant
from chondra.segmentation.asm.shape import ShapeModel, fit_shape_model
from chondra.segmentation.asm.slices import LabelledSlice
from chondra.segmentation.classifier import STEPS, fit_classifier, joined
from chondra.segmentation.options import Preset
from chondra.work import in_threads

_LEAST_DRAWS = 300  # few slices are each drawn many times, with other jitter


Knees = list[list[LabelledSlice]]


def fit_asm(contrasts: list[Knees], preset: Preset, variant: Variant, seed: int, steps: int = STEPS) -> AsmModel:
    """From knees grouped by their kind of contrast; most data sets have one kind.

    The paper's models learn, as in the paper, from one slice a knee.
    """
    slices = [one for knees in contrasts for knee in knees for one in knee]
    longest = [[longest_band(knee) for knee in knees] for knees in contrasts]
    paper = [fit_appearance(descriptions(group, variant), variant) for group in longest]
    paper_shape = shape_model([one for group in longest for one in group])
    parameters = AsmParameters(shape_model(slices), fit_edge_classifiers(slices, seed, steps), paper_shape, paper)
    return AsmModel(parameters, preset, variant, {"knees": sum(map(len, contrasts)), "seed": seed})


def longest_band(slices: list[LabelledSlice]) -> LabelledSlice:
    """The slice through the lateral condyle and the trochlea, as a rule."""
    return max((one for one in slices if not one.borrowed), key=lambda one: one.length)


def shape_model(slices: list[LabelledSlice]) -> ShapeModel:
    return fit_shape_model(np.array([one.outline.landmarks for one in slices if not one.borrowed]))


def descriptions(slices: list[LabelledSlice], variant: Variant) -> Array:
    return np.array([describe_landmarks(one.image, one.outline.landmarks, variant) for one in slices])


def fit_edge_classifiers(slices: list[LabelledSlice], seed: int, steps: int = STEPS) -> EdgeClassifiers:
    rng = np.random.default_rng(seed)
    draws = slices * math.ceil(_LEAST_DRAWS / len(slices))
    edges = joined([edge_samples(one.image, one.outline, rng) for one in draws if not one.borrowed])
    columns = joined([cartilage_samples(one.image, one.mask, one.outline, rng) for one in draws])
    return EdgeClassifiers(*in_threads(lambda samples: fit_classifier(*samples, seed, steps), [edges, columns]))
