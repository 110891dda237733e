"""Names for the array types used in annotations."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[Any]
Integers = NDArray[Any]
Mask = NDArray[Any]
