"""A graph of the voxels near a surface, with the evidence that each is bone."""

from dataclasses import dataclass

import numpy as np

from chondra.anatomy.surfaces import largest_piece
from chondra.arrays import Floats, Mask
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import gradient_directions, sample
from chondra.segmentation.classifier import Classifier
from chondra.segmentation.patchcut.branch import BoneEnergy, contrast_links
from chondra.segmentation.patchcut.features import Pyramid, profile_features
from chondra.segmentation.patchcut.mincut import voxel_graph
from chondra.volume import Volume, bounding_box, transform_points

NORMAL_STEP_MM = 2.0
_EVIDENCE_LIMIT = 5.0
_SMOOTHNESS_MM = 1.0


@dataclass(frozen=True)
class Band:
    distance: Volume
    nodes: Mask
    points: Floats
    energy: BoneEnergy

    @classmethod
    def round(
        cls,
        surface: Volume,
        spacing_mm: float,
        width_mm: float,
        pyramid: Pyramid,
        classifier: Classifier,
        matrix: Floats,
    ) -> "Band":
        """Voxels no finer than ``spacing_mm`` within ``width_mm`` of ``surface``; ``matrix`` places its frame."""
        grid = pyramid.image.grid.respaced(np.maximum(pyramid.image.spacing, spacing_mm))
        extent = surface.grid.cropped(bounding_box(surface.array < width_mm)).corners
        distance = regrid(surface, grid.cropped(grid.box_around(extent, 4)))
        nodes = np.abs(distance.array) < width_mm
        voxels, neighbours = voxel_graph(nodes)
        points = transform_points(distance.affine.astype(np.float32), voxels.astype(np.float32))
        to_frame = np.linalg.inv(matrix)
        evidence = classifier.logits_at(
            points,
            lambda some: profile_features(pyramid, some, gradient_directions(surface, some, NORMAL_STEP_MM), to_frame),
        )[:, 0]
        links = contrast_links(neighbours, sample(pyramid.sharp, points), grid.spacing, _SMOOTHNESS_MM)
        evidence = np.clip(evidence, -_EVIDENCE_LIMIT, _EVIDENCE_LIMIT)
        return cls(distance, nodes, points, BoneEnergy(neighbours, links, evidence, 0.8 * _EVIDENCE_LIMIT / width_mm))

    def cut(self) -> Volume:
        """The best mask with the band's own surface as the prior."""
        prior = self.distance.array[self.nodes]
        return self.mask(self.energy.minimise(prior, prior)[1])

    def mask(self, inside: Mask) -> Volume:
        mask = self.distance.array < 0
        mask[self.nodes] = inside
        return self.distance.with_array(~largest_piece(~largest_piece(mask)) if mask.any() else mask)
