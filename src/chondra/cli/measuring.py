"""Commands that give measures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import chondra
from chondra.cli.options import (
    Extent,
    LabelScheme,
    ModelFile,
    Orientation,
    OutputFile,
    OutputFolder,
    Series,
    Side,
    Spacing,
    Transform,
    geometry,
    numbers,
    reading,
)
from chondra.errors import InputError
from chondra.io.protocol import Relaxation
from chondra.notes import note


def demo(output: OutputFolder = Path("chondra-demo")) -> None:
    """Simulate a knee and analyse it."""
    table = chondra.demo(output)
    print(table.filter(regex="^(case|side|status|(MT|LT|cMF|cLF)_ThCtAB_aMe)$").round(2).to_string(index=False))
    print(f"This knee is simulated. Open {output / 'simulated' / 'report.html'}")


def analyze(
    scans: Annotated[list[Path], Argument(help="Scans, folder trees or CSV manifests.")],
    output: OutputFolder,
    model: ModelFile = None,
    side: Side = None,
    femoral_extent: Extent = 75,
    export: Annotated[list[str] | None, Option(help="Also write maps, slicer or dicom-seg. Repeatable.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Default: what the cores and memory allow.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    series: Series = None,
    orientation: Orientation = None,
    spacing: Spacing = None,
    nifti_transform: Transform = None,
) -> None:
    """Segment, measure and report on one knee or a cohort."""
    table = chondra.analyze(
        scans,
        output,
        model=model,
        side=side,
        femoral_extent=femoral_extent,
        exports=export or (),
        workers=workers,
        scheduler=scheduler,
        **reading(series, orientation, spacing, nifti_transform),
    )
    counts = ", ".join(f"{count} {status}" for status, count in table["status"].value_counts().items())
    print(f"{counts}. Open {output / 'index.html'}")
    failed = table[table["status"] == "failed"]
    if len(failed):
        others = f" (and {len(failed) - 1} more: see {output / 'measures.csv'})" if len(failed) > 1 else ""
        raise InputError(
            f"{scans[0] if len(table) == 1 else failed['case'].iloc[0]}: {failed['reason'].iloc[0]}{others}"
        )


def measure(
    labels: Annotated[list[Path], Argument(help="Label maps.")],
    output: OutputFile,
    side: Side = None,
    femoral_extent: Extent = 75,
    maps: Annotated[Path | None, Option(help="Also write meshes and thickness maps into this folder.")] = None,
    label_scheme: LabelScheme = None,
    orientation: Orientation = None,
    spacing: Spacing = None,
    nifti_transform: Transform = None,
) -> None:
    """Cartilage thickness, area and volume by region."""
    table = chondra.measure(
        labels,
        output,
        side=side,
        femoral_extent=femoral_extent,
        maps=maps,
        label_scheme=label_scheme,
        **geometry(orientation, spacing, nifti_transform),
    )
    if table.attrs["failures"]:
        raise InputError(" | ".join(table.attrs["failures"]))
    if len(labels) == 1:
        for reason in filter(None, table["reason"]):
            note(reason)


def change(
    baseline: Annotated[Path, Argument(help="The earlier label map.")],
    followup: Annotated[Path, Argument(help="The later one.")],
    output: OutputFolder,
    side: Side = None,
    femoral_extent: Extent = 75,
    label_scheme: LabelScheme = None,
    orientation: Orientation = None,
    spacing: Spacing = None,
    nifti_transform: Transform = None,
) -> None:
    """Change between two visits of one knee."""
    table = chondra.change(
        baseline,
        followup,
        output,
        side=side,
        femoral_extent=femoral_extent,
        label_scheme=label_scheme,
        **geometry(orientation, spacing, nifti_transform),
    )
    for reason in filter(None, table["reason"]):
        note(reason)


def relax(
    scans: Annotated[list[Path], Argument(help="A DICOM scan, a 4D volume, or a volume for each time.")],
    labels: Annotated[Path, Option(help="Of this scan, or of another of the same knee.")],
    output: OutputFolder,
    kind: Annotated[Relaxation | None, Option(help="Default: from headers or file names, or else t2.")] = None,
    times: Annotated[
        str | None, Option(metavar="MS,MS,...", help="Echo or spin-lock times, in the scans' order.")
    ] = None,
    keep_first_echo: Annotated[bool, Option("--keep-first-echo", help="T2: fit the first echo too.")] = False,
    longest_ms: Annotated[float | None, Option(min=1, help="Reject longer times. Default: 120; T1rho, 200.")] = None,
    repetition_ms: Annotated[float | None, Option(min=1, help="DESS: the repetition time.")] = None,
    flip_deg: Annotated[float | None, Option(min=1, max=180, help="DESS: the flip angle.")] = None,
    spoiler: Annotated[str | None, Option(metavar="AREA,DURATION", help="DESS: in G/cm x us, and us.")] = None,
    side: Side = None,
    femoral_extent: Extent = 75,
    label_scheme: LabelScheme = None,
    series: Series = None,
    orientation: Orientation = None,
    spacing: Spacing = None,
    nifti_transform: Transform = None,
) -> None:
    """T2, T2* or T1rho, as a map and by region."""
    gradient = numbers(spoiler, "--spoiler", 2)
    chondra.relax(
        scans,
        labels,
        output,
        kind=kind,
        times_ms=numbers(times, "--times"),
        keep_first_echo=keep_first_echo,
        longest_ms=longest_ms,
        repetition_ms=repetition_ms,
        flip_deg=flip_deg,
        spoiler=(gradient[0], gradient[1]) if gradient else None,
        side=side,
        femoral_extent=femoral_extent,
        label_scheme=label_scheme,
        **reading(series, orientation, spacing, nifti_transform),
    )
