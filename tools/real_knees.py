"""The real scans that the built-in network learns from last, with labels from a model that has seen none.

Their cartilage and menisci are model-labelled. The bones of the T1-like knees are their source's.
"""

from dataclasses import dataclass

import numpy as np
from masks import DATA
from scipy import ndimage

from chondra import Volume, read_echoes, read_labels, read_scan
from chondra.sampling.separable import regrid
from chondra.segmentation.network.inputs import FINE_PIXEL_MM
from chondra.segmentation.network.training.examples import IGNORED
from chondra.segmentation.tidy import tidied
from chondra.tissues import BONES, CARTILAGE_OF

MULTI_ECHO = [DATA / "multi_echo_dicom", DATA / "multi_echo_2_dicom"]
T1_LIKE = sorted((DATA / "t1_bones").glob("image-*"))
CREDITS = {
    "multi_echo_dicom": "GitHub gattia/pymskt; MIT licence",
    "multi_echo_2_dicom": "GitHub gattia/Slicer-T2mapping; no licence stated",
    "t1_bones": "GitHub Alex8211101/Knee_segmentation; no licence stated",
}

LONGEST_ECHO_MS = 110.0
FASTEST_DECAY_PER_MS = 0.08
WATER_T2_MS = 35.0
OWN_FAT_SHIFT_MM = 0.7  # towards the hip: in both knees the femur's plate shows too wide, and the tibia's is hidden
WIDEST_FAT_SHIFT_MM = 1.1
UNSURE_MM = 1.5  # round the model's cartilage on a T1-like scan


@dataclass(frozen=True)
class MultiEchoKnee:
    """One anatomy at any echo time, with the labels of its first echo."""

    times_ms: np.ndarray
    echoes: np.ndarray
    decay_per_ms: np.ndarray
    fat: np.ndarray  # of marrow, at an echo time of zero
    fat_decay_per_ms: float
    labels: Volume

    @classmethod
    def read(cls, folder, model):
        by_time = {time: echo.upright() for time, echo in read_echoes(folder).items()}
        times, first = np.array(list(by_time)), next(iter(by_time.values()))
        grid = first.grid.respaced((first.spacing[0], FINE_PIXEL_MM, FINE_PIXEL_MM))
        echoes = np.stack([regrid(echo, grid).array for echo in by_time.values()])
        labels = model.segment(Volume(echoes[0], grid.affine)).array

        # The first echo lacks the stimulated echoes that the others have, so it is left out of the fits.
        later, later_times = ndimage.gaussian_filter(echoes[1:], (0, 0, 0.7, 0.7)), times[1:]
        slopes = np.polyfit(later_times, np.log(np.maximum(later, 1)).reshape(len(later), -1), 1)[0]
        decay = np.clip(-slopes, 0, FASTEST_DECAY_PER_MS).reshape(labels.shape).astype(np.float32)
        marrow = np.isin(labels, BONES)
        fat_decay = float(np.median(decay[marrow]))
        curves = np.exp(-np.outer(later_times, [fat_decay, 1 / WATER_T2_MS]))
        fat = np.tensordot(np.linalg.pinv(curves)[0], echoes[1:], 1)
        # Fluid decays as slowly as fat, so only what is in and just beside the bones counts.
        near_marrow = ndimage.maximum_filter(marrow, (1, 7, 7)).astype(np.float32)
        fat = np.maximum(fat, 0) * ndimage.gaussian_filter(near_marrow, (0, 1, 1))
        return cls(times, echoes, decay, fat.astype(np.float32), fat_decay, Volume(labels, grid.affine))

    def scan(self, rng):
        """At a random echo time, and with another chemical shift, so that the scanner's own is not learnt."""
        if rng.random() < 0.7:
            echo = rng.integers(len(self.times_ms))
            time, image = self.times_ms[echo], self.echoes[echo]
        else:
            time = rng.uniform(self.times_ms[-1], LONGEST_ECHO_MS)
            image = self.echoes[-1] * np.exp(self.decay_per_ms * np.float32(self.times_ms[-1] - time))
        fat = np.minimum(self.fat * np.float32(np.exp(-self.fat_decay_per_ms * time)), image)
        shift_mm = np.array([0, 0, -OWN_FAT_SHIFT_MM])
        shift_mm[rng.integers(1, 3)] += rng.uniform(-WIDEST_FAT_SHIFT_MM, WIDEST_FAT_SHIFT_MM)
        moved = np.roll(fat, np.rint(shift_mm / FINE_PIXEL_MM).astype(int), (0, 1, 2))
        image = image - fat + moved * np.float32(rng.uniform(0.8, 1.15))
        noise = rng.standard_normal((2, *image.shape), np.float32) * np.float32(rng.uniform(0, 0.02) * image.mean())
        return self.labels.with_array(np.hypot(image + noise[0], noise[1]))

    @property
    def fine_labels(self):
        return self.labels


@dataclass(frozen=True)
class T1Knee:
    """Its bones teach. Its cartilage hardly shows, so the fine network is not told where that is."""

    image: Volume
    labels: Volume
    fine_labels: Volume

    @classmethod
    def read(cls, path, model):
        image = read_scan(path).upright()
        drawn = tidied(read_labels(path.with_name(path.name.replace("image-", "labels-")))).upright().array
        guessed = model.segment(image, reorient=False).array
        labels = np.where(drawn > 0, drawn, guessed * ~np.isin(guessed, BONES)).astype(np.uint8)
        reach = 2 * round(UNSURE_MM / image.spacing[1]) + 1
        unsure = ndimage.maximum_filter(np.isin(labels, list(CARTILAGE_OF.values())), (1, reach, reach))
        return cls(image, image.with_array(labels), image.with_array(np.where(unsure, np.uint8(IGNORED), labels)))

    def scan(self, rng):
        return self.image
