"""The subcommands' arguments and printed output."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import chondra
from chondra.errors import InputError
from chondra.segmentation.asm.settings import Kind
from chondra.segmentation.options import BoneSource, Method, Preset

Scan = Annotated[Path, Argument(help="A NIfTI, NRRD or MetaImage file, or a DICOM folder.")]
Dataset = Annotated[Path, Argument(help="A folder of image-* and labels-* pairs.")]
OutputFile = Annotated[Path, Option("-o", "--output", help="The file to write.")]
OutputFolder = Annotated[Path, Option("-o", "--output", help="The folder to write into.")]
ModelFile = Annotated[Path | None, Option(help="A model from 'train'. Default: the built-in one.")]
MethodOption = Annotated[Method, Option(help="What to train.")]
PresetOption = Annotated[Preset, Option(help="The best measured settings, or the paper's.")]
Bones = Annotated[BoneSource | None, Option(help="patchcut: what finds the bones; mincut is Lee's own stage.")]
Steps = Annotated[int | None, Option(help="network: how long to fine-tune. Default: 2000.")]
Appearance = Annotated[Kind | None, Option(help="asm: the paper preset's appearance. Default: median-lbp.")]
Radius = Annotated[int | None, Option(help="asm: the radius of that LBP. Default: 1.")]
PixelSize = Annotated[float | None, Option(help="The pixel size of PNG and TIFF slices.")]
Constants = Annotated[Literal["organisers", "lee"], Option(help="The SKI10 score's reference values.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Side = Annotated[Literal["left", "right"] | None, Option(help="The knee's side.")]


def demo(output: OutputFolder = Path("chondra-demo")) -> None:
    """Simulate a knee, segment it and score the result."""
    from chondra.evaluation.summary import describe

    print(describe(chondra.demo(output)))
    print(f"\nThis knee is simulated: real scans score lower. Its files are in {output}.")


def segment(scan: Scan, output: OutputFile, model: ModelFile = None) -> None:
    """Label bones, cartilage and menisci, on the scan's own grid."""
    chondra.segment(scan, output, model=model)


def contour(
    scan: Annotated[Path, Argument(help="A sagittal scan, or one slice as PNG, TIFF or DICOM.")],
    ends: Annotated[tuple[str, str], Option(metavar="I,J,K I,J,K", help="The ends of the bone-side edge.")],
    output: OutputFile,
    model: ModelFile = None,
    preset: Annotated[Preset | None, Option(help="Default: the one that the model was trained with.")] = None,
    propagate: Annotated[bool, Option("--propagate", help="Carry the contour through the other slices.")] = False,
    landmarks: Annotated[Path | None, Option(help="Also write the landmarks to this CSV file.")] = None,
    pixel_mm: PixelSize = None,
) -> None:
    """Femoral cartilage on one sagittal slice, from two clicks."""
    try:
        clicks = [(float(i), float(j), float(k)) for i, j, k in (end.split(",") for end in ends)]
    except ValueError as error:
        raise InputError(f"--ends {' '.join(ends)}: is not two voxel indices; write them as I,J,K I,J,K") from error
    result = chondra.contour(
        scan, clicks, output, model=model, preset=preset, propagate=propagate, landmarks=landmarks, pixel_mm=pixel_mm
    )
    if not result.converged:
        print(f"chondra: {scan}: the fit did not converge; look at {output}, or click again", file=sys.stderr)


def train(
    dataset: Dataset,
    method: MethodOption,
    output: OutputFile,
    preset: PresetOption = "default",
    bones: Bones = None,
    steps: Steps = None,
    appearance: Appearance = None,
    radius: Radius = None,
    pixel_mm: PixelSize = None,
    seed: Seed = 0,
) -> None:
    """Learn a model from labelled knees."""
    chondra.train(
        dataset,
        output,
        method=method,
        preset=preset,
        bones=bones,
        steps=steps,
        appearance=appearance,
        radius=radius,
        pixel_mm=pixel_mm,
        seed=seed,
    )
    if method == "patchcut":
        print(f"{output} holds pieces of its training scans and masks: share it only as you would share them.")


def evaluate(
    result: Annotated[Path, Argument(help="A label file, or a folder of them.")],
    reference: Annotated[Path, Argument(help="The file or folder to score it against.")],
    output: OutputFile,
    roi: Annotated[Path | None, Option(help="SKI10's ROI mask, or a folder of roi-image-* files.")] = None,
    constants: Constants = "organisers",
) -> None:
    """Score labels against a reference."""
    from chondra.evaluation.summary import describe

    print(describe(chondra.evaluate(result, reference, roi=roi, constants=constants, output=output)))


def crossval(
    dataset: Dataset,
    method: MethodOption,
    output: OutputFolder,
    preset: PresetOption = "default",
    bones: Bones = None,
    steps: Steps = None,
    appearance: Appearance = None,
    radius: Radius = None,
    pixel_mm: PixelSize = None,
    folds: Annotated[int | None, Option(help="Folds of subjects. Default: leave one subject out.")] = None,
    train_first: Annotated[int | None, Option(help="Train on this many subjects, and test the rest.")] = None,
    test: Annotated[list[str] | None, Option(help="Test the cases with this name or pattern. Repeatable.")] = None,
    constants: Constants = "organisers",
    starts: Annotated[int, Option(help="asm: pairs of clicks for each image.")] = 100,
    jitter_mm: Annotated[float, Option(help="asm: the SD of a click's error along each axis.")] = 2.0,
    seed: Seed = 0,
) -> None:
    """Train and test on one data set, split by subject."""
    chondra.crossval(
        dataset,
        output,
        method=method,
        preset=preset,
        bones=bones,
        steps=steps,
        appearance=appearance,
        radius=radius,
        pixel_mm=pixel_mm,
        folds=folds,
        train_first=train_first,
        test=test or (),
        constants=constants,
        starts=starts,
        jitter_mm=jitter_mm,
        seed=seed,
    )
    print((output / "table.txt").read_text(encoding="utf-8"), end="")


def simulate(
    output: OutputFolder,
    count: Annotated[int, Option(help="How many knees.")] = 1,
    sequence: Annotated[str, Option(help="dess, spgr, t1, pd, pd-fs or multi-echo.")] = "dess",
    seed: Seed = 0,
    shape: Annotated[list[Path] | None, Option(help="A label map to take the anatomy from. Repeatable.")] = None,
    side: Side = None,
    plane: Annotated[Literal["sagittal", "coronal", "axial"], Option(help="The plane of the slices.")] = "sagittal",
    pixel_mm: Annotated[float | None, Option(help="Default: the sequence's usual size.")] = None,
    slice_mm: Annotated[float | None, Option(help="Default: the sequence's usual thickness.")] = None,
    severity: Annotated[float | None, Option(help="Of osteoarthritis, 0 to 1. Default: random.")] = None,
) -> None:
    """Write simulated knees with their true labels."""
    chondra.simulate(
        output,
        count=count,
        sequence=sequence,
        seed=seed,
        shapes=shape or (),
        side=side,
        plane=plane,
        pixel_mm=pixel_mm,
        slice_mm=slice_mm,
        severity=severity,
    )
