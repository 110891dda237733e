"""The paper's appearance models."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["profile", "lbp", "median-lbp", "median-lbp-count"]


@dataclass(frozen=True)
class Variant:
    """``median-lbp-count`` is eq. 15 as printed, with 9 codes; ``median-lbp`` adds the weights of eq. 13."""

    kind: Kind = "median-lbp"
    radius: int = 1

    @property
    def name(self) -> str:
        return "asm" if self.kind == "profile" else f"{self.kind}-r{self.radius}"


def paper_variants(median: Kind = "median-lbp") -> list[Variant]:
    """The 11 columns of the paper's tables."""
    kinds: tuple[Kind, ...] = ("lbp", median)
    return [Variant("profile"), *(Variant(kind, radius) for kind in kinds for radius in (1, 2, 3, 5, 10))]
