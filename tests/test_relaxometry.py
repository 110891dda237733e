import numpy as np
import pytest
from dicoms import save, slices_of

import chondra
from chondra.anatomy.align import rotation_about, translation
from chondra.relaxometry.decay import dess_t2, fit_decay, noise_level

TIMES = np.arange(10.0, 80, 10)


def echoes_of(knee, sigma):
    """Femoral cartilage has a T2 of 45 ms, tibial cartilage 30 ms and all else 70 ms."""
    t2 = np.array([70, 70, 45, 70, 30, 70, 70, 70], np.float32)[knee.labels.array]
    start, rng = knee.scan.array * (knee.scan.array > 150) + 200.0 * (knee.labels.array > 0), np.random.default_rng(0)
    noisy = [
        np.hypot(start * np.exp(-t / t2) + rng.normal(0, sigma, t2.shape), rng.normal(0, sigma, t2.shape))
        for t in TIMES
    ]
    return [knee.scan.with_array(echo) for echo in noisy]


def means(table, layer="full"):
    return table[table["layer"] == layer].set_index("region")["mean_ms"]


def test_t2_is_recovered_above_a_noise_floor(knee):
    echoes = [echo.array for echo in echoes_of(knee, 40)]
    sigma = noise_level(echoes[0], echoes[-1])
    assert sigma == pytest.approx(40, rel=0.05)
    assert np.nanmean(fit_decay(echoes, TIMES, sigma)[knee.labels.array == 4]) == pytest.approx(30, rel=0.02)


def test_dicom_echoes_lose_their_first_and_are_split_by_region(knee, tmp_path, run):
    for time, echo in zip(TIMES, echoes_of(knee, 10), strict=True):
        weakened = echo.with_array(echo.array * (0.8 if time == 10 else 1) + 0.5)
        save(slices_of(weakened, EchoTime=time, ScanningSequence="SE"), tmp_path / "scan")
    chondra.write_volume(knee.labels, tmp_path / "labels.nii")
    table = chondra.relax(tmp_path / "scan", tmp_path / "labels.nii", tmp_path)
    for layer in ("full", "deep", "superficial"):
        assert means(table, layer)[["cMF", "LT"]].tolist() == pytest.approx([45, 30], rel=0.02)
    halves = table[table["region"] == "F"]["voxels"].tolist()
    assert halves[1] == pytest.approx(halves[0] / 2, rel=0.15)
    assert chondra.read_scan(tmp_path / "map.nii.gz").grid.matches(knee.scan.grid)


def test_labels_of_another_scan_are_carried_by_registration(knee, tmp_path):
    for time, echo in list(zip(TIMES, echoes_of(knee, 5), strict=True))[:3]:
        chondra.write_volume(echo, tmp_path / "scan" / f"lock-{time:.0f}ms.nii")
    elsewhere = translation(np.array([9, -14, 20])) @ rotation_about(np.zeros(3), np.array([6, 0, -5]))
    chondra.write_volume(knee.labels.moved(elsewhere), tmp_path / "labels.nii")
    table = chondra.relax(tmp_path / "scan", tmp_path / "labels.nii")
    assert set(table["quantity"]) == {"T1rho"}
    assert means(table)[["cMF", "LT"]].tolist() == pytest.approx([45, 30], rel=0.15)  # all round them is 70


def test_dess_agrees_with_the_exact_steady_state():
    repetition, echo, flip, t2 = 20.0, 5.0, np.radians(20), 35.0
    e1, e2, phases = (
        np.exp(-repetition / 1200),
        np.exp(-repetition / t2),
        np.exp(1j * np.linspace(0, 2 * np.pi, 360, False)),
    )
    across, along = np.zeros(360, complex), np.ones(360)
    for _ in range(600):  # Bloch's equations, for spins spread over one turn of the spoiler
        across, along = (
            across.real + 1j * (across.imag * np.cos(flip) + along * np.sin(flip)),
            along * np.cos(flip) - across.imag * np.sin(flip),
        )
        first = abs(across.mean()) * np.exp(-echo / t2)
        across, along = across * e2 * phases, 1 + (along - 1) * e1
    second = abs(across.mean()) * np.exp(echo / t2)
    assert dess_t2([np.array([first]), np.array([second])], 0, repetition, echo, 20, (0, 0))[0] == pytest.approx(
        t2, rel=0.05
    )


def test_times_must_be_known(knee, scan_file, tmp_path, refused):
    chondra.write_volume(knee.labels, tmp_path / "labels.nii")
    assert "--times" in refused("relax", scan_file, scan_file, "--labels", tmp_path / "labels.nii", "-o", tmp_path)
