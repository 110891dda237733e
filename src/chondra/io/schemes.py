"""Other people's label values and names, as chondra's."""

import re
from collections.abc import Mapping

from chondra.errors import InputError
from chondra.tissues import CARTILAGE_OF, Tissue

# A preset's name, text such as "1=femoral_cartilage,5=femur", or a mapping from value to name.
Scheme = str | Mapping[int, str]

IGNORED = 254  # nnU-Net's "ignore": voxels that nobody labelled, which are not background

PRESETS = {
    "chondra": dict(enumerate((1, 2, 3, 4, 5, 6, 7), 1)),
    "ski10": dict(enumerate((1, 2, 3, 4), 1)),
    "oai-zib": dict(enumerate((1, 2, 3, 4), 1)),
    "oaizib-cm": dict(enumerate((1, 2, 3, 4, 4), 1)),
    "pymskt": dict(enumerate((2, 4, 4, 6, 1, 3, 5, 0, 7, 7), 1)),
}

# Each is a pattern for one whole word of a name.
_BONE_WORDS = {
    Tissue.FEMUR: "fem|femur|femoral|trochlear?",
    Tissue.TIBIA: "tib|tibia|tibial",
    Tissue.PATELLA: "pat|patella|patellar",
}
_BONE = "bone|femur|tibia|patella"
_CARTILAGE = "cart|cartilages?"
_MENISCUS = "menisc(us|i|al|uses)?"
_LIGAMENT = "ligaments?|tendons?|pad|[apml]cl"
_NOT_LABELLED = "background|fibula|muscles?|fluid|effusion|fat"
# Words that say which one, or which part, and leave the tissue as it is.
_QUALIFIER = (
    "left|right|l|r|lt|rt|medial|med|m|lateral|lat|anterior|ant|posterior|post|central|distal|proximal|weight|bearing"
    "|condyles?|plateau|horn|body|articular|whole|total|knee|of|the|seg|segment|segmentation|mask|label|manual|final"
)
_RUN_TOGETHER = "femoral|femur|tibial|tibia|patellar|patella|cartilage|meniscus"


def value_named(name: str) -> int | None:
    """The label for a tissue's name: zero for one that chondra does not label, None if it is not understood.

    Every word must be understood, since "cartilage defect" is not cartilage.

    >>> [value_named(name) for name in ("Femur_R", "LateralTibialCartilage", "patellar tendon", "meniscus tear")]
    [1, 4, 0, None]
    """
    spaced = re.sub(f"({_RUN_TOGETHER})", r" \1 ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [word for word in re.findall(r"[^\W\d_]+", spaced) if not re.fullmatch(_QUALIFIER, word)]

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    def has_only(*patterns: str) -> bool:
        return all(re.fullmatch("|".join(patterns), word) for word in words)

    if words == ["ignore"]:
        return IGNORED
    if has(_MENISCUS):
        return Tissue.MENISCUS.value if has_only(_MENISCUS) else None
    for bone, bone_word in _BONE_WORDS.items():
        if has(bone_word) and has(_CARTILAGE) and has_only(bone_word, _CARTILAGE):
            return CARTILAGE_OF[bone].value
        if has(bone_word) and has(_BONE) and has_only(bone_word, "bone"):
            return bone.value
    is_other_tissue = has(_LIGAMENT) or (has(_NOT_LABELLED) and not has("femur|tibia|patella"))
    return 0 if is_other_tissue and not has(_CARTILAGE) else None


def label_values(scheme: Scheme) -> dict[int, int]:
    """From each value in the files to chondra's, or to ``IGNORED``."""
    if isinstance(scheme, str):
        if scheme.lower() in PRESETS:
            return {0: 0} | PRESETS[scheme.lower()]
        if not re.fullmatch(r"(\s*\d+\s*=[^,=]+(,|$))+", scheme):
            presets = ", ".join(PRESETS)
            raise InputError(f"{scheme}: unknown label scheme; give {presets}, or a map like 5=femur,6=tibia")
        pairs = [(int(value), name) for value, name in re.findall(r"(\d+)\s*=([^,]+)", scheme)]
        if len(dict(pairs)) < len(pairs):
            raise InputError(f"{scheme}: names one value twice; give each value one tissue")
        scheme = dict(pairs)
    values = {0: 0}
    for value, name in scheme.items():
        ours = value_named(name.key if isinstance(name, Tissue) else str(name))
        if ours is None:
            known = ", ".join(tissue.key for tissue in Tissue)
            remedy = f"rename it, or with --label-scheme map {value} to {known}, background or ignore"
            raise InputError(f"'{name}' is no known tissue; {remedy}")
        values[int(value)] = ours
    return values
