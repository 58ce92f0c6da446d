"""Data sets and partitions."""

import urllib.error

import numpy as np
import pytest
import torch
import torchvision
from fedmarket.federated.data.datasets import load_data
from fedmarket.federated.errors import TrainingError
from fedmarket.federated.partitions import IID, Dirichlet, Shards, noisy_labels, redeal
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import TensorDataset

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(1e6, [1, 50, 0], (40, 3)), np.array(["ill", "well"] * 20)


def saved(folder, **changes):
    arrays = {"x_train": X, "y_train": Y, "x_test": X[:9], "y_test": Y[:9]} | changes
    np.savez(folder / "own.npz", **{k: v for k, v in arrays.items() if v is not None})
    return folder / "own.npz"


def test_table_columns_are_standardised_and_any_labels_work(tmp_path):
    data = load_data(saved(tmp_path))
    assert data.labels == ("ill", "well")
    assert data.y_train.tolist() == [0, 1] * 20
    assert data.x_train.mean(0).tolist() == pytest.approx([0, 0, 0], abs=1e-5)
    assert data.x_train.std(0, correction=0).tolist() == pytest.approx([1, 1, 0], abs=1e-5)
    assert torch.equal(data.x_test, data.x_train[:9])


@pytest.mark.parametrize(
    "labels", [np.array([-1, 7] * 20), np.array([[0], [1]] * 20), np.eye(2)[[0, 1] * 20]]
)
def test_labels_as_people_save_them(tmp_path, labels):
    data = load_data(saved(tmp_path, x_train=None, X_train=X, y_train=labels, y_test=labels[:9]))
    assert data.y_test.tolist() == [0, 1] * 4 + [0]


def test_images_may_have_their_channels_first_or_last(tmp_path):
    images = RANDOM.integers(256, size=(40, 3, 8, 8), dtype=np.uint8)
    first, last = (
        load_data(saved(tmp_path, x_train=each, x_test=each[:9]))
        for each in (images, images.transpose(0, 2, 3, 1))
    )
    torch.testing.assert_close(first.x_train, last.x_train)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": None}, "lacks y_test"),
        ({"y_train": Y[:5]}, "one label for each of 40"),
        ({"x_test": X[:9, :2]}, "shape"),
        (
            {"x_train": np.where(np.arange(40)[:, None] == 7, np.nan, X)},
            "NaN or infinity in sample 7",
        ),
        ({"y_train": Y.astype(object)}, "Python objects"),
        ({"x_train": X.astype(str)}, "must hold numbers"),
        ({"y_train": X[:, 0], "y_test": X[:9, 0]}, "labels must be classes"),
        ({"y_test": np.array(["sick"] * 9)}, "no label in common"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, changes, message):
    with pytest.raises(TrainingError, match=f"own.npz: .*{message}"):
        load_data(saved(tmp_path, **changes))


def test_image_folders_keep_their_classes_when_the_test_set_lacks_one(tmp_path):
    for place in ("Train/ant/1.png", "Train/bee/1.PNG", "Train/cow/1.png", "test/cow/2.png"):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 5), ord(place.split("/")[1][0])).save(tmp_path / place)
    (tmp_path / "Train/ant/._1.png").write_text("left by macOS")
    data = load_data(tmp_path)
    assert (data.labels, data.y_test.tolist(), data.x_train.shape) == (
        ("ant", "bee", "cow"),
        [2],
        (3, 1, 5, 6),
    )
    Image.new("RGB", (9, 9)).save(tmp_path / "test/cow/3.png")
    with pytest.raises(TrainingError, match=r"3.png is 9×9"):
        load_data(tmp_path)


def test_torch_data_sets_come_alone_or_as_a_pair():
    dataset = TensorDataset(torch.tensor(X), torch.arange(40) % 2)
    assert len(load_data(dataset).y_test) == 8
    assert len(load_data((dataset, dataset)).y_test) == 40


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("mnist", "train-images-idx3-ubyte.*MNIST.raw"),
        ("fashion_mnist", "FashionMNIST.raw"),
        ("cifar10", "cifar-10-python.tar.gz"),
    ],
)
def test_a_failed_download_says_what_to_put_where(name, advice, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise urllib.error.URLError("no network")

    monkeypatch.setenv("FEDMARKET_DATA", str(tmp_path))
    for module in (torchvision.datasets.mnist, torchvision.datasets.cifar):
        monkeypatch.setattr(module, "download_and_extract_archive", offline)
    with pytest.raises(TrainingError, match=advice):
        load_data(name)


PARTITIONS = (
    st.just(IID())
    | st.builds(Dirichlet, st.sampled_from([1e-6, 0.1, 1e3]))
    | st.builds(Shards, st.integers(1, 5))
)
SIZES = st.dictionaries(st.integers(0, 11), st.integers(0, 30), min_size=1)


@given(PARTITIONS, SIZES, SIZES, st.integers(0, 20), st.integers(0, 99))
def test_shares_are_disjoint_full_and_stable(partition, first, second, spare, seed):
    random = np.random.default_rng(seed)
    pool = random.permutation(max(sum(first.values()), sum(second.values())) + spare)
    labels = random.choice(4, len(pool), p=[0.8, 0.15, 0.04, 0.01])
    before = redeal({}, first, pool, labels, partition, seed)
    after = redeal(before, second, pool, labels, partition, seed)
    for shares, sizes in ((before, first), (after, second)):
        assert {device: len(share) for device, share in shares.items()} == sizes
        assert len(set(np.concatenate(list(shares.values())))) == sum(sizes.values())
    for device in first.keys() & second.keys():
        kept = min(first[device], second[device])
        assert (before[device][:kept] == after[device][:kept]).all()


def test_skew_follows_the_partition():
    labels = RANDOM.permutation(np.arange(6000) % 10)

    def counts(partition):
        shares = redeal({}, dict.fromkeys(range(20), 300), np.arange(6000), labels, partition, 0)
        return np.array([np.bincount(labels[share], minlength=10) for share in shares.values()])

    largest = [
        counts(each).max(axis=1).mean() / 300 for each in (IID(), Dirichlet(1), Dirichlet(0.05))
    ]
    assert largest[0] < 0.15 < largest[1] < 0.5 < largest[2]
    assert (counts(Shards(2)) > 0).sum(axis=1).max() == 2


def test_label_noise_keeps_labels_with_their_probability():
    labels = np.arange(20_000) % 10
    noisy = noisy_labels(labels, np.repeat([1, 0.4], 10_000), 10, seed=0)
    assert (noisy == labels).reshape(2, -1).mean(axis=1) == pytest.approx(
        [1, 0.4 + 0.6 / 10], abs=0.015
    )
