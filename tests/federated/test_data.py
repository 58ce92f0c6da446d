"""Data sets and partitions."""

import json
import random
import urllib.error

import numpy as np
import pytest
import torch
import torchvision
from fedmarket.federated.data.datasets import load_data, read_samples, read_source
from fedmarket.federated.data.splits import fifth_for_testing, within_owners
from fedmarket.federated.errors import TrainingError
from fedmarket.federated.partitions import IID, Dirichlet, Shards, redeal
from fedmarket.federated.tasks import Classification
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(1e6, [1, 50, 0], (40, 3)), np.array(["ill", "well"] * 20)


def saved(folder, **changes):
    arrays = {"x_train": X, "y_train": Y, "x_test": X[:9] + 1e-7, "y_test": Y[:9]} | changes
    np.savez(folder / "own.npz", **{k: v for k, v in arrays.items() if v is not None})
    return folder / "own.npz"


def test_table_columns_are_standardised_and_any_labels_work(tmp_path):
    data = load_data(saved(tmp_path))
    assert data.labels == ("ill", "well")
    assert data.y_train.tolist() == [0, 1] * 20
    assert data.x_train.mean(0).tolist() == pytest.approx([0, 0, 0], abs=1e-5)
    assert data.x_train.std(0, correction=0).tolist() == pytest.approx([1, 1, 0], abs=1e-5)
    torch.testing.assert_close(data.x_test, data.x_train[:9])


@pytest.mark.parametrize(
    "labels", [np.array([-1, 7] * 20), np.array([[0], [1]] * 20), np.eye(2)[[0, 1] * 20]]
)
def test_labels_as_people_save_them(tmp_path, labels):
    data = load_data(saved(tmp_path, x_train=None, X_train=X, y_train=labels, y_test=labels[:9]))
    assert data.y_test.tolist() == [0, 1] * 4 + [0]


def test_images_may_have_their_channels_first_or_last(tmp_path):
    images = RANDOM.integers(256, size=(40, 3, 8, 8), dtype=np.uint8)
    first, last = (
        load_data(saved(tmp_path, x_train=each, x_test=255 - each[:9]))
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
        ({"y_train": X[:, 0], "y_test": X[:9, 0]}, "the label is a quantity"),
        ({"y_test": np.array(["sick"] * 9)}, "no label in common"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, changes, message):
    with pytest.raises(TrainingError, match=f"own.npz: .*{message}"):
        load_data(saved(tmp_path, **changes))


def test_image_folders_keep_their_classes_when_the_test_set_lacks_one(tmp_path):
    for place in ("Train/ant/1.png", "Train/bee/1.PNG", "Train/cow/1.png", "test/cow/2.png"):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 5), sum(map(ord, place)) % 256).save(tmp_path / place)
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
    assert len(load_data(random_split(dataset, [25, 15])).y_test) == 15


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
    noisy = Classification().careless(
        labels, np.repeat([1, 0.4], 10_000), read_samples("digits"), 0
    )
    assert (noisy == labels).reshape(2, -1).mean(axis=1) == pytest.approx(
        [1, 0.4 + 0.6 / 10], abs=0.015
    )


def test_numbers_with_decimals_are_not_classes():
    targets = RANDOM.normal(50, 3, 2000).round(1)
    with pytest.raises(TrainingError, match="the label is a quantity"):
        read_samples((targets, targets))
    assert "each is taken for a class" in read_samples((X, np.arange(40) % 4 / 2)).warnings[0]


@pytest.mark.parametrize(
    ("last", "message"),
    [("test/B/1.png", "'B' in test is called 'b'"), ("train/c/deep/1.png", "'c' has its images")],
)
def test_a_misplaced_class_is_named(tmp_path, last, message):
    def put(*places):
        for place in places:
            (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4)).save(tmp_path / place)

    put("train/a/1.png", "train/a/more/1.png", "train/b/1.png", "test/a/1.png", "test/z/1.png")
    said = " ".join(read_source(tmp_path).warnings)
    assert "train/a/more are left out" in said
    assert "no model can learn the class 'z'" in said
    assert "says nothing of the class 'b'" in said
    put(last)
    with pytest.raises(TrainingError, match=message):
        read_samples(tmp_path)


def test_every_way_to_hand_over_arrays_gives_the_same_samples(tmp_path):
    y = np.arange(40) % 2
    pairs = TensorDataset(torch.tensor(X), torch.tensor(y))
    entries = [{"image": x, "Label": label} for x, label in pairs]
    np.savez(tmp_path / "one.npz", X=X, y=y)
    whole = [pairs, (X, y), [torch.tensor(X), list(y)], entries, {"x": X, "y": y}]
    whole += [tmp_path / "one.npz", lambda: (X, y)]
    assert len({read_samples(each).fingerprint for each in whole}) == 1
    medmnist = {f"{part}_images": X for part in ("train", "val", "test")}
    medmnist |= {f"{part}_labels": y[:, None] for part in ("train", "val", "test")}
    np.savez(tmp_path / "med.npz", **medmnist)
    split = [
        (pairs, pairs),
        ((X, y), entries),
        {"train": pairs, "test": pairs},
        tmp_path / "med.npz",
    ]
    assert len({read_source(each).fingerprint for each in split}) == 1
    assert "'val_images'" in read_source(tmp_path / "med.npz").warnings[0]
    masked = [each | {"mask": 1} for each in entries]
    assert "not their 'mask'" in read_samples(masked).warnings[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([{"a": 1, "b": 2}] * 3, "call one of them 'label'"),
        ([{"a": 1, "b": 2, "y": 0}] * 3, "call exactly one of them 'input'"),
        ([([1], 0), ([1, 2], 1), ([1], 0)], "pad"),
        (X, "this is a ndarray"),
        (DataLoader([1]), "DataLoader's .dataset"),
        ({"train": (X, Y), "val": (X, Y)}, "exactly train and test"),
        ({"a": (X[:1], Y[:1]), "b": (X[:1], Y[1:2])}, "every owner has a single sample"),
        (lambda: {}["gone"], r"KeyError: 'gone' \(in .*test_data.py, line \d+"),
    ],
)
def test_unusable_objects_get_a_message(source, message):
    with pytest.raises(TrainingError, match=message):
        read_samples(source)


@pytest.mark.parametrize("chance", [1, 0.05])
def test_random_augmentation_is_refused_with_what_to_do(chance):
    class Shaken(TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x + torch.rand(1) * (random.random() < chance), y

    plain = TensorDataset(torch.tensor(X), torch.arange(40) % 2)
    for source in Shaken(*plain.tensors), (plain, Shaken(*plain.tensors)):
        with pytest.raises(TrainingError, match="apply them in the model's forward"):
            read_samples(source)


def test_the_seed_decides_what_a_data_function_draws():
    def make():
        x = torch.tensor(X) + torch.rand(1) + np.random.rand() + random.random()  # noqa: NPY002
        return random_split(TensorDataset(x, torch.arange(40) % 2), [30, 10])

    before = torch.get_rng_state(), random.getstate()
    first, again, other = (read_samples(make, seed) for seed in (1, 1, 2))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == random.getstate()


def test_every_way_to_name_owners_gives_the_same_samples(tmp_path):
    x, y = X.astype(np.float32), np.arange(40) % 2
    rows = {"0": slice(25), "1": slice(25, 39), "2": slice(39, 40)}
    owner = np.repeat([0, 1, 2], [25, 14, 1])
    sets = {
        name: TensorDataset(torch.tensor(x[at]), torch.tensor(y[at])) for name, at in rows.items()
    }
    users = {name: {"x": x[at].tolist(), "y": y[at].tolist()} for name, at in rows.items()}
    np.savez(tmp_path / "one.npz", x=x, y=y, owner=owner)
    np.savez(
        tmp_path / "two.npz",
        x_train=x,
        y_train=y,
        x_test=x,
        y_test=y,
        owner_train=owner,
        owner_test=owner,
    )
    for part in ("train", "test"):
        (tmp_path / part).mkdir()
        for name, own in users.items():
            (tmp_path / part / f"{name}.json").write_text(json.dumps({"user_data": {name: own}}))
    (tmp_path / "all.json").write_text(json.dumps({"users": list(users), "user_data": users}))

    whole = [
        sets,
        list(sets.values()),
        tmp_path / "one.npz",
        tmp_path / "all.json",
        tmp_path / "train",
    ]
    assert len({read_samples(each).fingerprint for each in whole}) == 1
    owners = read_samples(sets).owners
    assert (owners.names, np.bincount(owners.test).tolist()) == (("0", "1", "2"), [5, 3])
    split = [(sets, sets), tmp_path / "two.npz", tmp_path]
    assert len({read_source(each).fingerprint for each in split}) == 1
    assert set(read_source((sets, (x, y))).owners.test) == {-1}
    (tmp_path / "all.json").write_text('{"user_data": {"a": {"x": ["to be"], "y": ["o"]}}}')
    with pytest.raises(TrainingError, match="inputs of a are not numbers; turn text into tokens"):
        read_samples(tmp_path / "all.json")


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.floats(0, 1), st.integers(0, 99))
def test_each_owner_gives_up_its_part_and_keeps_a_sample(sizes, part, seed):
    random = np.random.default_rng(seed)
    owner = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    labels, spare = random.integers(3, size=len(owner)), np.array(sizes) - 1
    count = round(part * spare.sum())
    given_up = [np.bincount(owner, within_owners(owner, labels, count, random)) for _ in range(2)]
    assert given_up[0].tolist() == given_up[1].tolist()
    assert given_up[0].sum() == count
    assert (given_up[0] <= spare).all()
    assert given_up[0] == pytest.approx(spare * count / max(spare.sum(), 1), abs=1)


@pytest.mark.parametrize("axis", [1, 2])
def test_sensors_are_scaled_one_by_one_and_grey_images_as_a_whole(axis):
    windows = RANDOM.normal([0, 101_325, 0], [1, 300, 2], (40, 12, 3)).swapaxes(2, axis)
    scaled = load_data((windows, Y)).x_train[:, 0].swapaxes(2, axis)
    assert scaled.std((0, 1)).tolist() == pytest.approx([1, 1, 1], abs=0.01)
    digits = load_digits()
    for images in (digits.images, digits.images + RANDOM.normal(0, 1, digits.images.shape)):
        assert load_data((images, digits.target)).scaling.mean.size == 1


@pytest.mark.parametrize("size", [2, 5, 10, 25])
def test_no_class_is_favoured_for_testing_when_owners_are_of_one_size(size):
    random = np.random.default_rng(0)
    labels = random.choice(4, 40_000, p=[0.1, 0.4, 0.4, 0.1])
    _, test = fifth_for_testing(np.arange(40_000, dtype="u8"), labels, np.arange(40_000) // size, 0)
    assert np.bincount(labels[test]) / np.bincount(labels) == pytest.approx(0.2, abs=0.02)


def test_sensors_that_are_mostly_silent_or_graded_are_scaled_one_by_one():
    graded = RANDOM.normal(0, [1, 4, 16, 64], (400, 12, 4))
    rain = RANDOM.normal(size=(400, 12, 3))
    rain[..., 1] = 5000 * (rain[..., 1] > 1.3)
    scalings = [load_data((each, np.tile(Y, 10))).scaling for each in (graded, rain)]
    assert [each.mean.size for each in scalings] == [4, 3]
