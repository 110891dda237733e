"""Other people's label values, as chondra's."""

import re
from collections.abc import Mapping

from chondra.errors import InputError
from chondra.tissues import CARTILAGE_OF, Tissue

# A preset's name, text such as "1=femoral_cartilage,5=femur", or a mapping from value to name.
Scheme = str | Mapping[int, str]

PRESETS = {
    "chondra": dict(enumerate((1, 2, 3, 4, 5, 6, 7), 1)),
    "ski10": dict(enumerate((1, 2, 3, 4), 1)),
    "oai-zib": dict(enumerate((1, 2, 3, 4), 1)),
    "oaizib-cm": dict(enumerate((1, 2, 3, 4, 4), 1)),
    "pymskt": dict(enumerate((2, 4, 4, 6, 1, 3, 5, 0, 7, 7), 1)),
}
_BONE_WORDS = {Tissue.FEMUR: "fem", Tissue.TIBIA: "tib", Tissue.PATELLA: "pat"}
_NOT_LABELLED = re.compile(r"background|ligament|tendon|fibula|muscle|fluid|fat|\b[apml]cl\b")


def value_named(name: str) -> int | None:
    """The label for a tissue's name: zero for one that chondra does not label, None if it is not understood.

    >>> [value_named(name) for name in ("Femoral bone", "lateral_tibial_cartilage", "patellar tendon", "FC")]
    [1, 4, 0, None]
    """
    words = name.lower().replace("_", " ")
    bones = [bone for bone, stem in _BONE_WORDS.items() if stem in words]
    if _NOT_LABELLED.search(words):
        return 0
    if "menisc" in words:
        return Tissue.MENISCUS.value
    if len(bones) == 1 and "cart" in words:
        return CARTILAGE_OF[bones[0]].value
    return bones[0].value if len(bones) == 1 and re.search(r"\b(femur|tibia|patella)$|bone$", words) else None


def label_values(scheme: Scheme) -> dict[int, int]:
    """From each value in the files to chondra's."""
    if isinstance(scheme, str):
        if scheme.lower() in PRESETS:
            return {0: 0} | PRESETS[scheme.lower()]
        if not re.fullmatch(r"(\s*\d+\s*=[^,=]+(,|$))+", scheme):
            raise InputError(
                f"{scheme}: unknown label scheme; give {', '.join(PRESETS)}, or a map like 5=femur,6=tibia"
            )
        scheme = {int(value): name for value, name in re.findall(r"(\d+)\s*=([^,]+)", scheme)}
    values = {0: 0}
    for value, name in scheme.items():
        if (ours := value_named(name.strip())) is None:
            names = ", ".join(tissue.key for tissue in Tissue)
            raise InputError(f"'{name}' is no known tissue; with --label-scheme, map {value} to {names} or background")
        values[value] = ours
    return values
