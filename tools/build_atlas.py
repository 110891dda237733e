"""Freeze the simulator's mean knee as a new atlas: python tools/build_atlas.py

A new atlas moves every measure. Raise ATLAS_VERSION first, check the coordinates in morphometry/regions.py against
the new mean knee, and say in the changelog that studies must be measured again.
"""

from chondra.anatomy.atlas import ATLAS_PATH, write_atlas
from chondra.anatomy.shape_model import SHAPE_MODEL_PATH, built_in_shapes
from chondra.io.archive import read_archive

if __name__ == "__main__":
    if ATLAS_PATH.exists():
        raise SystemExit(f"{ATLAS_PATH}: a released atlas never changes; raise ATLAS_VERSION")
    shapes = read_archive(SHAPE_MODEL_PATH, ".json").provenance
    provenance = {"subjects": shapes["subjects"], "sources": {"oai_dess_masks": shapes["sources"]["oai_dess_masks"]}}
    write_atlas(built_in_shapes().mean.bones, provenance, ATLAS_PATH)
