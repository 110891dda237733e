"""Dividing a data set into training and test cases, by subject."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Protocol, TypeVar

import numpy as np

from chondra.errors import InputError


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def subject(self) -> str: ...

    @property
    def fold(self) -> str | None: ...


Item = TypeVar("Item", bound=Named)


def splits(
    cases: list[Item], folds: int | None, train_first: int | None, test: Sequence[str], seed: int
) -> list[tuple[list[Item], list[Item]]]:
    """(training, test) pairs. With no option given: the cases' own folds, or else each subject in turn."""
    if (folds is not None) + (train_first is not None) + bool(test) > 1:
        raise InputError("--folds, --train-first and --test each define the split; give one of them")
    subjects = list(dict.fromkeys(case.subject for case in cases))
    if folds is not None:
        if not 2 <= folds <= len(subjects):
            raise InputError(f"{len(subjects)} subjects cannot make {folds} folds; use from 2 to one a subject")
        shuffled = np.random.default_rng(seed).permutation(subjects).tolist()
        groups = [shuffled[fold::folds] for fold in range(folds)]
    elif train_first is not None:
        groups = [subjects[max(train_first, 0) :]]
    elif test:
        groups = [[case.subject for case in cases if any(fnmatchcase(case.name, pattern) for pattern in test)]]
    elif named := sorted({case.fold for case in cases if case.fold}):
        groups = [[case.subject for case in cases if case.fold == fold] for fold in named]
        if sum(len(set(group)) for group in groups) > len(set().union(*groups)):
            raise InputError("a subject is in two folds; put all of a subject's cases in one")
    else:
        groups = [[subject] for subject in subjects]
    pairs = [
        ([c for c in cases if c.subject not in group], [c for c in cases if c.subject in group]) for group in groups
    ]
    if not all(training and tested for training, tested in pairs):
        raise InputError("the split leaves no subject to train on, or none to test; add subjects or change it")
    return pairs
