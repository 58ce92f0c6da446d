"""A user's model gets what it expects, and trains as it would in plain PyTorch."""

import copy
import random
from functools import cache

import numpy as np
import pytest
import torch
from federations import assert_close, order_of, train
from fedmarket.analysis import FolderError
from fedmarket.federated.engines import Mapped, Reference
from fedmarket.sim import Market, ScenarioError, delivered_model, load_scenario, run, sweep
from markets import EVERYTHING, SQRT, assert_same_tables, hospitals, patients, stepped, trained
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn import functional
from users_models import Adapter

RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(20, size=(200, 6))
WINDOWS = RANDOM.normal(size=(200, 6, 3)).astype(np.float32)
DIGITS, DIGIT = load_digits(return_X_y=True)


class Net(nn.Module):
    """Some layers, and a function that uses them."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def seeded(make):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return make()


def market_of(model, data, capacity=40, **training):
    changes = {f"training.{key}": value for key, value in training.items()}
    group = {"count": 3, "cost": 1e-4, "capacity": capacity, "strategy": EVERYTHING}
    changes |= {"training.model": model, "training.dataset": data}
    return Market(trained(changes, devices={"all": group}, curve=SQRT, rounds=1))


def trainer_of(market):
    return market.core.state.source.trainer


def accuracy_of(market):
    return run(market).rounds["accuracy"][0]


def with_frozen_body():
    body = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten()
    )
    with torch.no_grad():
        body[0].weight *= 3
        body(torch.randn(9, 1, 8, 8))
    return nn.Sequential(body.requires_grad_(False).eval(), nn.Linear(144, 10))


FAMILIES = {
    "embedding": (
        lambda: Net(lambda x, a, b: b(a(x).mean(1)), nn.Embedding(20, 8), nn.Linear(8, 2)),
        TOKENS,
        TOKENS[:, 0] % 2,
        "auto",
    ),
    "recurrent": (
        lambda: Net(
            lambda x, a, b: b(a(x)[0][:, -1]), nn.LSTM(3, 8, batch_first=True), nn.Linear(8, 2)
        ),
        WINDOWS,
        WINDOWS[:, -1, 0] > 0,
        False,
    ),
    "attention": (
        lambda: Net(
            lambda x, a, b, c: c(b(a(x)).mean(1)),
            nn.Embedding(20, 8),
            nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True),
            nn.Linear(8, 2),
        ),
        TOKENS,
        TOKENS[:, 0] % 2,
        "auto",
    ),
    "convolution": (
        lambda: nn.Sequential(nn.Conv1d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 2)),
        WINDOWS.swapaxes(1, 2),
        WINDOWS[:, -1, 0] > 0,
        False,
    ),
    "pretrained head": (
        with_frozen_body,
        DIGITS[:200].reshape(-1, 1, 8, 8).astype(np.float32) / 16,
        DIGIT[:200],
        "auto",
    ),
}


def plain_fedavg(model, x, y, shares, rounds, steps):
    """Whole batches, so that their order plays no part."""
    model, total = copy.deepcopy(model), sum(map(len, shares))
    for _ in range(rounds):
        mean = {name: 0 * each for name, each in model.named_parameters() if each.requires_grad}
        for rows in shares:
            own = copy.deepcopy(model)
            optimizer = torch.optim.SGD(own.parameters(), lr=0.1)
            for _ in range(steps):
                optimizer.zero_grad()
                functional.cross_entropy(own(x[rows]), y[rows]).backward()
                optimizer.step()
            for name in mean:
                mean[name] = mean[name] + own.state_dict()[name] * len(rows) / total
        model.load_state_dict(mean, strict=False)
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_equals_a_plain_fedavg_loop(family, monkeypatch):
    make, x, y, scale = FAMILIES[family]
    model, y = seeded(make), y.astype(np.int64)
    market = market_of(
        model,
        ((x[:150], y[:150]), (x[150:], y[150:])),
        [20, 50, 35],
        scale=scale,
        batch_size=50,
        local_steps=3,
    )
    trainer, made = trainer_of(market), []
    start = trainer.federation
    monkeypatch.setattr(trainer, "federation", lambda *given: made.append(start(*given)) or made[0])
    accuracy = accuracy_of(market)

    x, y = torch.tensor(x), torch.tensor(y)
    plain = plain_fedavg(model, x, y, list(trainer.shares.values()), rounds=5, steps=3)
    ours = trainer.learner.export(made[0].weights)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-5, rtol=1e-4)
    assert not torch.allclose(plain(x), model(x), atol=1e-2)
    assert accuracy == pytest.approx(
        (plain.eval()(x).argmax(1) == y)[150:].numpy().mean(), abs=0.011
    )


def test_frozen_statistics_stay_frozen_in_a_network_that_came_in_evaluation_mode():
    make, x, y, _ = FAMILIES["pretrained head"]
    model = seeded(make).eval()
    learner = trainer_of(market_of(model, (x, y))).learner
    for engine in (None, Reference, Mapped):
        after = learner.export(train(learner, engine, order_of([9, 17], 2), 1))
        torch.testing.assert_close(after[0].state_dict(), model[0].state_dict(), atol=0, rtol=0)
        assert not torch.equal(after[1].weight, model[1].weight)


@cache
def pretrained():
    fitted = LogisticRegression().fit(DIGITS[:150] / 16, DIGIT[:150])
    model, weight = nn.Linear(64, 10), fitted.coef_ / 16
    model.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(fitted.intercept_)})
    return model


@pytest.mark.parametrize("first_class", [0, 5])
@pytest.mark.parametrize("as_function", [False, True])
def test_a_pretrained_model_keeps_its_accuracy(first_class, as_function):
    x, y = DIGITS[first_class <= DIGIT], DIGIT[first_class <= DIGIT]
    own = np.mean(pretrained()(torch.tensor(x[400:]).float()).argmax(1).numpy() == y[400:])
    model = (lambda: copy.deepcopy(pretrained())) if as_function else pretrained()
    data = (x[:400], y[:400]), (x[400:], y[400:])
    assert own > 0.7
    assert accuracy_of(market_of(model, data, learning_rate=1e-12)) == own
    assert accuracy_of(market_of(model, data, learning_rate=1e-12, scale=True)) < own - 0.02


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("body", [pretrained, lambda: nn.Linear(64, 10)])
def test_a_users_model_gets_their_inputs_whatever_its_weights(body, as_function):
    def with_new_head():
        return nn.Sequential(copy.deepcopy(body()), nn.Linear(10, 10))

    market = market_of(with_new_head if as_function else with_new_head(), (DIGITS / 16, DIGIT))
    trainer = trainer_of(market)
    assert np.array_equal(trainer.learner.data.x_test, trainer.samples.x_test)
    assert not market.warnings


def test_raw_inputs_in_large_units_get_a_warning_until_the_scale_is_stated():
    (said,) = market_of(lambda: nn.Linear(64, 10), (DIGITS, DIGIT)).warnings
    assert "set training.scale = true" in said
    assert not market_of(lambda: nn.Linear(64, 10), (DIGITS, DIGIT), scale=False).warnings
    assert not market_of(FAMILIES["embedding"][0], (TOKENS, TOKENS[:, 0] % 2)).warnings


def test_a_table_and_the_digits_are_standardised_for_every_model():
    assert "standardised" in trainer_of(market_of(Adapter, "digits")).match.note
    changes = {"training.model": lambda shape: nn.Linear(shape[0], 2)}
    assert "standardised" in trainer_of(Market(hospitals(patients(), changes))).match.note


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_parameters_that_no_gradient_reaches_are_named():
    cut_off, whole = (Adapter(reentrant=True, marks_inputs=each) for each in (False, True))
    (said,) = market_of(cut_off, "digits").warnings
    assert "'down.weight', 'up.weight' got no gradient" in said
    assert not market_of(whole, "digits").warnings


def test_a_label_too_many_is_named_beside_the_outputs():
    labels = np.where(np.arange(200) < 5, -1, TOKENS[:, 0] % 2)
    with pytest.raises(ScenarioError, match="3 labels -1, 0, 1, but it has 2 outputs") as caught:
        market_of(FAMILIES["embedding"][0], (TOKENS, labels))
    assert "cannot take" not in str(caught.value)


def test_with_scale_a_users_model_gets_what_the_built_in_ones_get():
    def logistic(shape, classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(np.prod(shape), classes))

    data = DIGITS.reshape(-1, 8, 8)[DIGIT > 4].astype(np.uint8), DIGIT[DIGIT > 4]
    assert_same_tables(run(market_of(logistic, data, scale=True)), run(market_of("logistic", data)))


@pytest.mark.parametrize("kind", [np.int64, np.uint8, np.float32])
@pytest.mark.parametrize("prepare", [lambda x: x, lambda x: x.long()])
def test_tokens_reach_an_embedding_whole(kind, prepare):
    model = seeded(lambda: Net(lambda x, a: a(prepare(x))[:, 0], nn.Embedding(20, 2)))
    data = TOKENS.astype(kind), TOKENS[:, 0] % 2
    assert accuracy_of(market_of(model, data, 45, learning_rate=5)) == 1 - 1 / 80
    with pytest.raises(ScenarioError, match="cannot be standardised"):
        market_of(model, data, scale=True)


def test_an_embedding_of_positions_does_not_make_inputs_tokens():
    model = Net(
        lambda x, a, b: b(x + a(torch.arange(64))[:, 0]), nn.Embedding(64, 1), nn.Linear(64, 10)
    )
    assert trainer_of(market_of(model, (DIGITS, DIGIT), scale=True)).match.data.form.scaled


def test_windows_with_a_sensor_in_pascals_do_as_well_as_when_flattened():
    x = RANDOM.normal([0, 101_325, 0], [1, 300, 1], (800, 6, 3))
    y = x[:, :, 0].sum(1) > 0
    windows, flat = (
        accuracy_of(market_of("logistic", (each, y), 150)) for each in (x, x.reshape(800, -1))
    )
    assert flat > 0.85
    assert windows == pytest.approx(flat, abs=0.02)


OUTPUTS = {
    "tuple": (2, lambda z: (z, z.sum())),
    "dictionary": (2, lambda z: {"hidden": z.sum(), "logits": z}),
    "squeezed": (2, lambda z: z.squeeze()),
    "logit": (1, lambda z: z),
    "sigmoid": (1, lambda z: z.sigmoid()),
    "squeezed sigmoid": (1, lambda z: z.sigmoid().squeeze()),
    "complement": (1, lambda z: 1 - (-z).sigmoid()),
    "softmax": (1, lambda z: torch.cat([0 * z, z], 1).softmax(1)[:, 1]),
}
TABLE = WINDOWS[:, 0], WINDOWS[:, 0, 0] > 0


@pytest.mark.parametrize("output", OUTPUTS)
def test_other_outputs_train_like_bare_logits_on_every_engine(output):
    width, finish = OUTPUTS[output]
    markets = [
        market_of(seeded(lambda f=f: Net(lambda x, a: f(a(x)), nn.Linear(3, width))), TABLE, 33)
        for f in (finish, lambda z: z)
    ]
    learner, bare = (trainer_of(each).learner for each in markets)
    order = order_of([17, 33, 1], 3)
    for engine in (None, Reference, Mapped):
        assert_close(train(learner, engine, order), train(bare, Reference, order), learner)
    assert accuracy_of(markets[0]) == accuracy_of(markets[1]) > 0.75


@pytest.mark.parametrize(
    ("output", "loss"),
    [
        ("tuple", lambda output, labels: functional.cross_entropy(output[0], labels)),
        ("dictionary", nn.CrossEntropyLoss()),
        ("squeezed", {"name": "torch.nn:CrossEntropyLoss", "weight": [1, 1]}),
        ("squeezed sigmoid", nn.BCELoss),
        ("logit", "torch.nn.functional:binary_cross_entropy_with_logits"),
    ],
)
def test_an_own_loss_that_is_the_usual_one_gives_the_same(output, loss):
    width, finish = OUTPUTS[output]
    model = seeded(lambda: Net(lambda x, a: finish(a(x)), nn.Linear(3, width)))
    own, usual = (
        trainer_of(market_of(model, TABLE, loss=each)).learner for each in (loss, "cross_entropy")
    )
    order = order_of([17, 33, 1], 3)
    for engine in (None, Mapped):
        assert_close(train(own, engine, order), train(usual, None, order), own)


def test_an_own_loss_takes_effect_on_a_built_in_model():
    loss = {"name": "torch.nn:CrossEntropyLoss", "weight": [1, 0.01]}
    assert (
        accuracy_of(market_of("mlp", TABLE, loss=loss)) < accuracy_of(market_of("mlp", TABLE)) - 0.1
    )
    with pytest.raises(ScenarioError, match="the loss must return one number"):
        market_of("mlp", TABLE, loss=nn.CrossEntropyLoss(reduction="none"))


def test_a_delivered_model_takes_the_users_tokens():
    make, x, y, _ = FAMILIES["embedding"]
    changes = {
        "training.model": seeded(make),
        "training.dataset": (x, y),
        "mechanism.deliver": True,
    }
    changes |= {"devices.all": {"capacity": 20, "strategy": EVERYTHING}}
    model = delivered_model(stepped(trained(changes, curve=SQRT | {"k": 5}), 1), 0)
    assert torch.equal(model(torch.tensor(x)), model.network(torch.tensor(x)))


@pytest.mark.parametrize(
    ("loss", "labels"),
    [
        (nn.MSELoss, TABLE[1]),
        (nn.SoftMarginLoss, 2 * TABLE[1] - 1),
        ({"name": nn.BCEWithLogitsLoss, "pos_weight": 1}, TABLE[1]),
    ],
)
def test_one_output_is_cut_where_its_loss_puts_the_boundary(loss, labels):
    model = seeded(lambda: nn.Linear(3, 1))
    market = market_of(model, (TABLE[0], labels), loss=loss, communication_rounds=30)
    assert accuracy_of(market) > 0.9
    with pytest.raises(ScenarioError, match="the same for both labels"):
        market_of(model, TABLE, loss=nn.CrossEntropyLoss)


def linear(prepare, inputs=64):
    return seeded(lambda: Net(lambda x, a: a(prepare(x)), nn.Linear(inputs, 10)))


@pytest.mark.parametrize(
    ("model", "kind", "needs_them"),
    [
        (linear(lambda x: x.float()), np.uint8, False),
        (linear(lambda x: x.float()), np.int64, False),
        (linear(lambda x: x / 255), np.uint8, False),
        (linear(lambda x: functional.one_hot(x[:, 9].long(), 256).float(), 256), float, True),
        (Net(lambda x, a: a(x, None), nn.EmbeddingBag(256, 10)), np.int64, True),
        (lambda: nn.utils.weight_norm(nn.Linear(64, 10)), float, False),
    ],
)
@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_only_a_model_that_needs_whole_numbers_refuses_a_scale(model, kind, needs_them):
    data = (15 * DIGITS).astype(kind), DIGIT
    assert accuracy_of(market_of(model, data)) > 0
    if needs_them:
        with pytest.raises(ScenarioError, match="takes whole numbers"):
            market_of(model, data, scale=True)
    else:
        assert "standardised" in trainer_of(market_of(model, data, scale=True)).match.note


def test_a_resume_notices_other_frozen_weights_or_labels(tmp_path):
    body = seeded(lambda: nn.LSTM(3, 8, batch_first=True)).requires_grad_(False)
    body.weight_ih_l0 *= 3
    labels = np.where(TABLE[1], 3, 4)
    model = Net(lambda x, a, b: b(a(x)[0][:, -1]), body, nn.Linear(8, 5))
    market = market_of(model, lambda: (WINDOWS, labels))
    run(market, tmp_path)
    longer = load_scenario(market.settings, {"rounds": 2})
    labels -= 1
    with pytest.raises(FolderError, match="training.model: is not the one"):
        run(longer, tmp_path, resume=True)
    labels += 1
    body.weight_hh_l0 *= 2
    with pytest.raises(FolderError, match="training.model: is not the one"):
        run(longer, tmp_path, resume=True)


def test_a_pretrained_model_keeps_its_scale_for_a_device_alone():
    results = [
        accuracy_of(market_of(pretrained(), (DIGITS, DIGIT), sizes, learning_rate=1e-12))
        for sizes in ([3, 0, 0], [3, 3, 3])
    ]
    assert results[0] == results[1] > 0.7


def test_a_model_that_normalises_in_place_leaves_the_test_set_alone():
    results = [
        accuracy_of(market_of(linear(prepare), (DIGITS, DIGIT), scale=False, log_accuracy=True))
        for prepare in (lambda x: x.sub_(5).div_(6), lambda x: (x - 5) / 6)
    ]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "keys",
    [
        {"model": linear(lambda x: x * random.random() * np.random.rand())},  # noqa: NPY002
        {"loss": lambda z, y: functional.cross_entropy(z + 5 * torch.randn_like(z), y)},
    ],
)
def test_the_seed_decides_what_a_model_or_a_loss_draws(keys):
    markets = [market_of(data=(DIGITS, DIGIT), **{"model": "mlp"} | keys) for _ in range(2)]
    first, second = (train(trainer_of(each).learner, None).values for each in markets)
    assert torch.equal(first, second)


def test_every_feature_can_be_scaled_by_itself():
    windows, flat = (
        accuracy_of(market_of("mlp", (x, DIGIT), scale="features"))
        for x in (DIGITS.reshape(-1, 8, 8), DIGITS)
    )
    assert windows == flat != accuracy_of(market_of("mlp", (DIGITS.reshape(-1, 8, 8), DIGIT)))


def test_a_sweep_tells_objects_of_one_class_apart(tmp_path):
    models = [linear(lambda x: x), linear(lambda x: 0 * x)]
    scenario = market_of("mlp", (DIGITS, DIGIT)).settings
    result = sweep(scenario, tmp_path, vary={"training.model": models}, workers=1)
    assert result.summary["training.model"].str[-2:].tolist() == ["#1", "#2"]
    assert result.summary["accuracy"][0] > 0.5 > result.summary["accuracy"][1]


NETS = """\
from torch import nn
class Squeezing(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 10)
    def forward(self, x):
        return self.layer(x.flatten(1).squeeze()).log_softmax(1)
def wide():
    return nn.Linear(64, 10, bais=False)
"""


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ('"nets:Squeezing"', ["the model failed on a batch of 1", "nets.py, line 7"]),
        ('"nets:wide"', ["making the model failed", "bais", "nets.py, line 9"]),
        (
            '{ name = "torchvision.models:resnet18", num_clases = 10 }',
            ["training.model", "num_clases"],
        ),
    ],
)
def test_a_fault_in_a_model_is_one_message_with_its_line(cli, tmp_path, model, said):
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "s.toml").write_text(
        f'mechanism = "realfm"\ntraining.model = {model}\n'
        "devices.all = { count = 2, cost = 1e-4, capacity = 17 }"
    )
    done = cli("run", "s.toml")
    assert done.exit_code == 2
    assert [each for each in said if done.output.count(each) != 1] == []
