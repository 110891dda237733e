"""Times a peer, in an environment of its own: PYTHON benchmarks/peers.py kneeseg|mskt|surface-distance FILE...

pip install kneeseg==0.2.5 mskt==0.1.22 nibabel surface-distance==0.1
"""

import sys
import time

import SimpleITK as sitk


def read(path):
    image = sitk.ReadImage(path)
    return sitk.GetArrayFromImage(image), image.GetSpacing()[::-1]


def kneeseg(scan, training_scan, training_labels):
    """The four forests of its own pipeline, with their default sizes. Training, on another knee, is not timed."""
    from kneeseg.bone_rf import BoneClassifier
    from kneeseg.rf_seg import CartilageClassifier

    bones, cartilages = [BoneClassifier(), BoneClassifier()], [CartilageClassifier(), CartilageClassifier()]

    def segment(image, spacing, truth=None):
        def learnt(forest, *inputs, **more):
            if truth is not None:
                forest.train([image], *inputs, [truth], spacings=[spacing], **more)
            return forest

        _, first = learnt(bones[0]).predict(image, spacing=spacing)
        found, _ = learnt(bones[1], prob_maps=[first]).predict(image, prob_map=first, spacing=spacing)
        masks = {name: (found.reshape(image.shape) == n).astype("u1") for n, name in ((1, "femur"), (2, "tibia"))}
        first = learnt(cartilages[0], [masks]).predict_proba_map(image, masks, spacing=spacing)
        return learnt(cartilages[1], [masks], prob_maps=[first]).predict(image, masks, prob_map=first, spacing=spacing)[
            0
        ]

    (image, spacing), (truth, _) = read(training_scan), read(training_labels)
    half = (slice(None, None, 2),) * 3
    segment(image[half].astype("f4"), tuple(2 * step for step in spacing), truth[half])
    start = time.perf_counter()
    image, spacing = read(scan)
    cartilage = segment(image.astype("f4"), spacing)
    print("kneeseg labelled", (cartilage > 0).sum(), "voxels of cartilage")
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
