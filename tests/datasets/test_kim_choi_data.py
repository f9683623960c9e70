import re

import numpy as np
import pytest

from ntdlab.datasets import build_faces, faces, salt_and_pepper, toy


@pytest.fixture(scope="module")
def intact(shared):
    return np.load(shared / "orl" / "orl_112x92.npz")["images"]


def test_faces_are_scaled_and_grouped_by_person():
    x = faces()
    assert (x.shape, x.dtype, x.flags.c_contiguous) == ((48, 48, 400), np.float64, True)
    assert 0 <= x.min() < 0.1 and 0.8 < x.max() <= 1
    nearest = np.argsort(np.corrcoef(x.reshape(-1, 400).T))[:, -2]
    assert np.mean(nearest // 10 == np.arange(400) // 10) > 0.85


def test_crops_equal_the_olivetti_set_and_the_packaged_faces(intact, shared):
    crops = build_faces.align(intact)
    olivetti = np.load(shared / "orl" / "olivetti_64x64.npz")["images"]
    pairs = zip(crops, olivetti, strict=True)
    assert min(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs) > 0.9997
    difference = np.rint(faces() * 255) - np.moveaxis(build_faces.shrink(crops), 0, -1)
    assert np.abs(difference).max() <= 2 and np.mean(difference != 0) < 1e-3


def test_repair_undoes_newline_conversion(intact):
    repaired = 0
    for image in intact:
        pgm = b"P5\n92 112\n255\n" + image.tobytes()
        assert np.array_equal(build_faces.repair(pgm), image)
        if (pairs := pgm.count(b"\r\n")) <= 1 and pgm.count(b"\r") + pgm.count(b"\n") < 60:
            damaged = re.sub(rb"\r\n|\r|\n", b"\r\n", pgm)
            assert np.abs(build_faces.repair(damaged).astype(int) - image).max() <= 3  # CR less LF
            repaired += pairs
    assert repaired > 0


def test_another_wheel_is_refused(tmp_path):
    (wheel := tmp_path / "other.whl").write_bytes(b"other")
    with pytest.raises(ValueError, match="checksum"):
        build_faces.read_wheel(wheel)


def test_toy_is_equation_31():
    sample = toy(seed=1)
    outer = np.multiply.outer
    assert np.array_equal(sample.clean, sum(outer(outer(a, a), a) for a in sample.signal.T))
    noise = sample.data - sample.clean
    assert noise.min() >= 0 and np.sqrt(np.mean(noise**2)) == pytest.approx(0.3, rel=0.1)
    assert np.array_equal(toy(seed=1).data, sample.data)
    assert not np.array_equal(toy(seed=2).data, sample.data)
    assert np.array_equal(toy(noise=0).data, sample.clean)


def test_salt_and_pepper_hits_its_share_of_a_copy():
    x = np.full((300, 300), 0.5, np.float32)
    noisy, light = salt_and_pepper(x, 0.2), salt_and_pepper(x, 0.1)
    assert [np.mean(noisy == 0), np.mean(noisy == 1)] == pytest.approx([0.1, 0.1], abs=0.005)
    assert noisy.dtype == np.float32 and (x == 0.5).all()
    assert np.array_equal(noisy[light != 0.5], light[light != 0.5])
    with pytest.raises(ValueError, match="density"):
        salt_and_pepper(x, 10)
    with pytest.raises(ValueError, match="peak"):
        salt_and_pepper(x * 255, 0.1)
