"""Hugging Face's models and PEFT's adapters, tiny and with random weights."""

import copy

import pytest
import torch
from fedmarket.federated.dropout import own_stream
from fedmarket.sim import Market, ScenarioError, load_scenario, run, trained_model
from markets import EVERYTHING, SQRT
from users_models import counting

peft, transformers = pytest.importorskip("peft"), pytest.importorskip("transformers")
SIZES = {"vocab_size": 13, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
QUIET = {"attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}
PASSAGES = counting(60)["input_ids"]


def made(kind, config, **more):
    torch.manual_seed(0)
    return getattr(transformers, kind)(getattr(transformers, config)(**SIZES, **more))


def lora(body, **more):
    return peft.get_peft_model(body, peft.LoraConfig(r=2, task_type="CAUSAL_LM", **more))


def gpt(**more):
    return made("GPT2LMHeadModel", "GPT2Config", bos_token_id=0, eos_token_id=0, **more)


def prompted():
    config = peft.PromptTuningConfig(num_virtual_tokens=3, task_type="CAUSAL_LM")
    return peft.get_peft_model(gpt(**QUIET), config)


def market(model, dataset=None, devices=1, **training):
    keys = {"task": "next_token", "model": model, "dataset": dataset or {"input_ids": PASSAGES}}
    keys |= {"batch_size": 100, "local_steps": 3, "communication_rounds": 1, "learning_rate": 0.5}
    group = {"count": devices, "cost": 0.001, "strategy": EVERYTHING}
    played = {"rounds": 1, "mechanism": "equal_share", "curve": SQRT, "devices": {"all": group}}
    return Market(load_scenario(played | {"training": keys | training}))


def batch_of(x, padding):
    return {"input_ids": x.where(x >= 0, padding), "attention_mask": (x >= 0).long()}


def assert_trains_as_a_plain_loop(played, network, labels_of):
    trainer, plain = played.core.state.source.trainer, copy.deepcopy(network).train()
    result, data, rows = run(played), trainer.match.data, trainer.shares[0]
    optimizer = torch.optim.SGD([it for it in plain.parameters() if it.requires_grad], 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        x = data.x_train[rows]
        plain(**batch_of(x, 12), labels=labels_of(x, data.y_train[rows])).loss.backward()
        optimizer.step()
    ours, moved = trained_model(result), 0
    for mine, theirs, was in zip(*(it.parameters() for it in (ours, plain, network)), strict=True):
        torch.testing.assert_close(mine, theirs, atol=2e-5, rtol=1e-3)
        moved += (mine - was).abs().sum().item()
    assert moved > 1e-3
    batch, labels = batch_of(data.x_test, 12), labels_of(data.x_test, data.y_test)
    assert result.rounds["loss"][0] == pytest.approx(ours(**batch, labels=labels).loss.item(), 1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gpt(**QUIET),
        lambda: lora(gpt(**QUIET), fan_in_fan_out=True),
        lambda: lora(made("LlamaForCausalLM", "LlamaConfig", intermediate_size=16)),
    ],
    ids=["whole", "gpt2 with lora", "llama with lora"],
)
def test_a_language_model_trains_and_is_tested_as_by_its_own_loss(make):
    network = make()
    assert_trains_as_a_plain_loop(market(network), network, lambda x, _: x.where(x >= 0, -100))


@pytest.mark.parametrize(("task", "outputs"), [("classification", 2), ("regression", 1)])
def test_an_encoder_gets_its_attention_mask(task, outputs):
    quiet = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "intermediate_size": 16}
    network = made("BertForSequenceClassification", "BertConfig", num_labels=outputs, **quiet)
    labels = [len(each) > 6 if outputs == 2 else float(len(each)) for each in PASSAGES]
    items = [{"input_ids": x, "label": y} for x, y in zip(PASSAGES, labels, strict=True)]
    played = market(network, items, task=task, learning_rate=0.05)
    data, result = played.core.state.source.trainer.match.data, run(played)
    output = trained_model(result).network(**batch_of(data.x_test, 7), labels=data.y_test)
    assert result.rounds["loss"][0] == pytest.approx(output.loss.item(), rel=1e-5)


def test_the_side_of_the_padding_does_not_move_a_classifiers_positions():
    def loss(pad):
        network = made("GPT2ForSequenceClassification", "GPT2Config", pad_token_id=12, **QUIET)
        rows = [(pad(it, 12), pad([1] * len(it), 0), it[0] % 2) for it in PASSAGES]
        train, test = (
            dict(zip(("input_ids", "attention_mask", "labels"), zip(*it, strict=True), strict=True))
            for it in (rows[:40], rows[40:])
        )
        return run(market(network, (train, test), task="classification")).rounds["loss"][0]

    left = loss(lambda row, fill: [fill] * (9 - len(row)) + row)
    assert left == loss(lambda row, fill: row + [fill] * (9 - len(row)))


def test_prompt_tuning_scores_the_real_tokens():
    played = market(prompted())
    data, result = played.core.state.source.trainer.match.data, run(played)
    logits = trained_model(result)(**batch_of(data.x_test, 0)).logits[:, 3:]
    loss = torch.nn.functional.cross_entropy(logits.mT, data.y_test)
    assert result.rounds["loss"][0] == pytest.approx(loss.item(), rel=1e-5)


def test_only_adapters_are_copied_and_stored_and_users_networks_stay_their_own():
    network = lora(gpt(), fan_in_fan_out=True)
    played = market(network, devices=3)
    result, learner = run(played), played.core.state.source.trainer.learner
    stored = result.held["checkpoint"]["played"]["trained"]["weights"]["values"]
    assert len(stored) == network.get_nb_trainable_parameters()[0]

    def body(each):
        return {it.data_ptr() for it in each.parameters() if not it.requires_grad}

    assert learner.spare[False]
    assert all(body(each) == body(learner.network) for each in learner.spare[False])
    assert not (body(network) | body(trained_model(result))) & body(learner.network)


def test_dropout_is_on_in_a_pretrained_body_and_is_drawn_by_each_device():
    def loss(body, engine="fast"):
        played = market(lora(body, fan_in_fan_out=True), devices=3, engine=engine)
        assert played.core.state.source.trainer.learner.parallel
        return run(played).rounds["loss"][0]

    noisy = QUIET | {"attn_pdrop": 0.5}
    assert loss(gpt(**noisy).eval()) == loss(gpt(**noisy)) != loss(gpt(**QUIET))
    assert loss(gpt(**noisy)) == pytest.approx(loss(gpt(**noisy), "reference"), abs=1e-6)


def test_seeded_attention_is_torchs_on_average():
    learner = market(gpt()).core.state.source.trainer.learner
    query, key, value = torch.randn(3, 1, 2, 5, 4).expand(-1, 20_000, -1, -1, -1)
    attend = torch.nn.functional.scaled_dot_product_attention
    with own_stream(learner.network, 0, torch.device("cpu"), attention=True):
        ours = attend(query, key, value, is_causal=True, dropout_p=0.3)
    theirs = attend(query, key, value, is_causal=True, dropout_p=0.3)
    for figure in (torch.mean, torch.std):
        torch.testing.assert_close(figure(ours, 0), figure(theirs, 0), atol=0.06, rtol=0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: made("BertForMaskedLM", "BertConfig"), "depend on later tokens"),
        (lambda: gpt(n_positions=8), "cannot take samples of shape .9,.: IndexError"),
        (lambda: made("BertForSequenceClassification", "BertConfig"), "must return logits"),
    ],
)
def test_a_model_that_cannot_predict_the_next_token_is_refused(make, cause):
    with pytest.raises(ScenarioError, match=cause):
        market(make())
