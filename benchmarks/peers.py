"""Times a peer, in an environment of its own: PYTHON benchmarks/peers.py kneeseg|mskt|surface-distance FILE...

pip install kneeseg==0.2.5 mskt==0.1.22 nibabel surface-distance==0.1
"""

import sys
import time

import SimpleITK as sitk


def read(path):
    image = sitk.ReadImage(path)
    return sitk.GetArrayFromImage(image), image.GetSpacing()[::-1]


def kneeseg(scan, labels):
    """One pass of its bone forest alone: its cartilage forest needed over 20 GiB. Training is not timed."""
    from kneeseg.bone_rf import BoneClassifier

    (image, spacing), (truth, _) = read(scan), read(labels)
    bone = BoneClassifier()
    bone.train([image[::3, ::3, ::3].astype("f4")], [truth[::3, ::3, ::3]], spacings=[tuple(3 * s for s in spacing)])
    start = time.perf_counter()
    image, spacing = read(scan)
    bone.predict(image.astype("f4"), spacing=spacing)
    return start


def mskt(labels):
    from pymskt.mesh import BoneMesh

    start = time.perf_counter()
    for bone in (1, 3):
        mesh = BoneMesh(path_seg_image=labels, label_idx=bone, list_cartilage_labels=[bone + 1])
        mesh.create_mesh()
        mesh.calc_cartilage_thickness()
    return start


def surface_distance(result, reference):
    import surface_distance as peer

    start = time.perf_counter()
    (found, spacing), (true, _) = read(result), read(reference)
    for value in range(1, 8):
        distances = peer.compute_surface_distances(true == value, found == value, spacing)
        peer.compute_average_surface_distance(distances)
        peer.compute_robust_hausdorff(distances, 95)
        peer.compute_dice_coefficient(true == value, found == value)
    return start


if __name__ == "__main__":
    started = {"kneeseg": kneeseg, "mskt": mskt, "surface-distance": surface_distance}[sys.argv[1]](*sys.argv[2:])
    print(time.perf_counter() - started)
