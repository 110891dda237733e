"""The real scans that the built-in network learns from last, with labels from a model that has seen none.

Their cartilage and menisci are model-labelled. The bones of the T1-like knees are their source's.
"""

from dataclasses import dataclass

import numpy as np
from masks import DATA
from painted_loss import with_loss
from scipy import ndimage

from chondra import Volume, read_echoes, read_labels, read_scan
from chondra.sampling.separable import regrid
from chondra.segmentation.network.inputs import FINE_PIXEL_MM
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
BRIGHTEST_WATER = 1.5  # in the first echo, relative to cartilage
PURE_FAT = 0.93  # of the signal of what is brighter than that
FLUID_T2_MS = 400.0
SUPPRESSED_SHARE = 0.5
DAMAGED_SHARE = 0.6
OWN_FAT_SHIFT_MM = 0.7  # towards the hip: in both knees the femur's plate shows too wide, and the tibia's is hidden
WIDEST_FAT_SHIFT_MM = 1.1
NEAR_CARTILAGE_MM = 1.5  # round the model's cartilage on a T1-like scan


def softened(mask):
    return ndimage.gaussian_filter(mask.astype(np.float32), (0, 1, 1))


@dataclass(frozen=True)
class MultiEchoKnee:
    """One anatomy at any echo time, with the labels of its first echo."""

    times_ms: np.ndarray
    echoes: np.ndarray
    decay_per_ms: np.ndarray
    marrow_fat: np.ndarray  # at an echo time of zero
    other_fat: np.ndarray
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
        fat = np.maximum(fat, 0).astype(np.float32)
        # Fluid and the surface of cartilage decay nearly as slowly as fat, so the joint counts as having none.
        brightest_water = BRIGHTEST_WATER * np.median(echoes[0][np.isin(labels, list(CARTILAGE_OF.values()))])
        near_marrow = softened(ndimage.maximum_filter(marrow, (1, 7, 7)))
        joint = softened(ndimage.maximum_filter((labels > 0) & ~marrow, (1, 3, 3)) & (echoes[0] < brightest_water))
        plainly_fat = PURE_FAT * echoes[1] * np.exp(fat_decay * times[1]) * softened(echoes[0] > brightest_water)
        other_fat = np.maximum(fat, plainly_fat, dtype=np.float32) * (1 - near_marrow) * (1 - joint)
        return cls(times, echoes, decay, fat * near_marrow, other_fat, fat_decay, Volume(labels, grid.affine))

    def example(self, fine, rng):
        """A scan and its labels at a random echo time, with or without fat suppression.

        It has another chemical shift each time, so that the scanner's own is not learnt.
        """
        suppressed = rng.random() < SUPPRESSED_SHARE
        if suppressed or rng.random() < 0.7:
            echo = rng.integers(len(self.times_ms))
            time, image = self.times_ms[echo], self.echoes[echo]
        else:
            time = rng.uniform(self.times_ms[-1], LONGEST_ECHO_MS)
            image = self.echoes[-1] * np.exp(self.decay_per_ms * np.float32(self.times_ms[-1] - time))
        decayed = np.float32(np.exp(-self.fat_decay_per_ms * time))
        marrow_fat = np.minimum(self.marrow_fat * decayed, image)
        other_fat = np.minimum(self.other_fat * decayed, image - marrow_fat)
        water = image - marrow_fat - other_fat

        shift_mm = np.array([0, 0, -OWN_FAT_SHIFT_MM])
        shift_mm[rng.integers(1, 3)] += rng.uniform(-WIDEST_FAT_SHIFT_MM, WIDEST_FAT_SHIFT_MM)
        fat = other_fat + np.roll(marrow_fat, np.rint(shift_mm / FINE_PIXEL_MM).astype(int), (0, 1, 2))
        image = water + fat * np.float32(rng.uniform(0.02, 0.16) if suppressed else rng.uniform(0.8, 1.15))

        cartilage = np.median(water[np.isin(self.labels.array, list(CARTILAGE_OF.values()))])
        labels = self.labels.array
        if rng.random() < DAMAGED_SHARE:
            first_echo = np.median(self.echoes[0][np.isin(labels, list(CARTILAGE_OF.values()))])
            fluid = first_echo * rng.uniform(0.9, 1.6) * np.exp(-time / FLUID_T2_MS)
            image, labels = with_loss(image, labels, np.float32(fluid), self.labels.spacing, rng)
        noise = ndimage.gaussian_filter(rng.standard_normal((2, *image.shape), np.float32), (0, 0, 0.7, 0.7))
        noise *= np.float32(rng.uniform(0, 0.2 if suppressed else 0.1) * cartilage / noise.std())
        return self.labels.with_array(np.hypot(image + noise[0], noise[1])), self.labels.with_array(labels)


@dataclass(frozen=True)
class T1Knee:
    """Its masks leave out the cortex, so round the cartilage the fine network gets the model's labels alone."""

    image: Volume
    labels: Volume
    fine_labels: Volume

    @classmethod
    def read(cls, path, model):
        image = read_scan(path).upright()
        drawn = tidied(read_labels(path.with_name(path.name.replace("image-", "labels-")))).upright().array
        guessed = model.segment(image, reorient=False).array
        labels = np.where(drawn > 0, drawn, guessed * ~np.isin(guessed, BONES)).astype(np.uint8)
        reach = 2 * round(NEAR_CARTILAGE_MM / image.spacing[1]) + 1
        near = ndimage.maximum_filter(np.isin(guessed, list(CARTILAGE_OF.values())), (1, reach, reach))
        return cls(image, image.with_array(labels), image.with_array(np.where(near, guessed, labels)))

    def example(self, fine, rng):
        return self.image, self.fine_labels if fine else self.labels
