"""Triangle meshes, in LPS millimetres."""

from pathlib import Path

from chondra.arrays import Array, Floats, Integers
from chondra.io.output import atomic


def write_mesh(points: Floats, faces: Integers, fields: dict[str, Array], path: Path) -> None:
    """PLY keeps the per-vertex ``fields``; STL holds the shape alone."""
    from trimesh import Trimesh

    with atomic(path) as scratch:
        Trimesh(points, faces, vertex_attributes=fields, process=False).export(scratch)
