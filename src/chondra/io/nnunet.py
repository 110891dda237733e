"""What the ``dataset.json`` of an nnU-Net data set says of its labels and channels."""

import json
import re
from pathlib import Path
from typing import Any

from chondra.errors import InputError
from chondra.findings import note
from chondra.io.schemes import value_named

_NOT_MRI = re.compile(r"\b(ct|pet|seg|segmentation|mask|labels?|prior)\b", re.IGNORECASE)


def read_description(folder: Path) -> dict[str, Any]:
    """Empty if there is no usable file."""
    try:
        description = json.loads((folder / "dataset.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return description if isinstance(description, dict) else {}


def label_names(description: dict[str, Any]) -> dict[int, str]:
    """The name of each value. Of the regions that hold a value, the smallest names it.

    >>> label_names({"labels": {"background": 0, "femur": [1, 2], "femoral cartilage": 2, "ignore": 3}})
    {0: 'background', 1: 'femur', 2: 'femoral cartilage', 3: 'ignore'}
    """
    try:
        regions = [_region(key, item) for key, item in description["labels"].items()]
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError("its dataset.json does not name each label; give --label-scheme") from error
    names = {}
    for value in sorted({value for _, values in regions for value in values}):
        holding = [(name, values) for name, values in regions if value in values]
        fewest = min(len(values) for _, values in holding)
        smallest = [name for name, values in holding if len(values) == fewest]
        if len(set(map(value_named, smallest))) > 1:
            raise InputError(f"its dataset.json calls {value} both {' and '.join(smallest)}; give --label-scheme")
        names[value] = smallest[0]
    return names


def _region(key: str, item: Any) -> tuple[str, set[int]]:
    """Version 1 has the values as keys. Version 2 has the names, each with a value or a list of them."""
    if key.isdigit():
        return str(item), {int(key)}
    return key, set(map(int, item)) if isinstance(item, list) else {int(item)}


def mri_channel(description: dict[str, Any]) -> int:
    """Chondra learns from one image of each knee: the first channel that is not named as something else."""
    stated = description.get("channel_names") or description.get("modality")
    channels = (
        {int(key): str(name) for key, name in stated.items() if key.isdigit()} if isinstance(stated, dict) else {}
    )
    if len(channels) < 2:
        return 0
    chosen = min(channels, key=lambda number: (bool(_NOT_MRI.search(channels[number].replace("_", " "))), number))
    note("one-channel", f"Of the data set's {len(channels)} channels, only {chosen} ({channels[chosen]}) is used.")
    return chosen
