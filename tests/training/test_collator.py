import math
import pickle

import pytest
import torch
import transformers

import vitkit
from tests.support import zoo
from tests.support.helpers import REPOSITORY
from tests.support.manual import blocks
from tests.support.samples import forked, varied_batch
from vitkit import Sample, TreeCollator, TreeDataset, VitkitError


def test_a_batch_is_one_row_with_each_image_once_and_logits_for_its_answers():
    model, processor = zoo.build("llava")
    stored = pickle.dumps(TreeCollator(processor, model))
    samples = varied_batch()
    batch = pickle.loads(stored)(samples)
    assert b"lm_head" not in stored and len(batch["pixel_values"]) == sum(len(one.images) for one in samples)
    assert len(batch["input_ids"]) == 1 and processor.tokenizer.pad_token_id not in batch["input_ids"]
    assert model(**batch).logits.shape[1] == batch["num_items_in_batch"] + 1 < batch["input_ids"].shape[1] / 2


@pytest.mark.parametrize("answer_logits_only", [True, False])
@pytest.mark.parametrize("name", ["qwen3_5", "mllama"])
def test_a_loss_of_ones_own_lines_up_as_usual(name, answer_logits_only):
    model, processor = zoo.build(name)
    expected = model(**TreeCollator(processor, model)(varied_batch())).loss
    batch = TreeCollator(processor, model, answer_logits_only=answer_logits_only)(varied_batch())
    labels = batch.pop("labels")
    torch.testing.assert_close(
        torch.nn.functional.cross_entropy(model(**batch).logits[0, :-1], labels[0, 1:]), expected
    )
    assert (labels.shape == batch["input_ids"].shape) != answer_logits_only


@pytest.mark.parametrize("name", ["idefics3", "mllama"])
def test_what_cannot_fit_is_reported_and_has_a_finite_loss(name):
    model, processor = zoo.build(name)
    with pytest.warns(UserWarning, match=r"turns \[0\] do not fit"):
        batch = TreeCollator(processor, model, max_length=10)([forked(-1)])
    loss = model(**batch).loss
    loss.backward()
    assert loss == 0


def test_a_broken_image_names_its_sample():
    with pytest.raises(VitkitError, match=r"sample key \(made:1\).*not an image"):
        TreeCollator(*zoo.build("idefics3")[::-1])([Sample("key", forked(-1).tree, [b"junk"])])


def trainer(name, shards, **settings):
    model, processor = zoo.build(name)
    arguments = transformers.TrainingArguments("out", use_cpu=True, **settings)
    dataset = TreeDataset.for_trainer(shards, arguments)
    return transformers.Trainer(model, arguments, TreeCollator(processor, model), dataset)


@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_vl", "gemma3"])
def test_accumulated_batches_give_the_update_of_one_batch(name, shards):
    def update(size):
        sizes = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 8 // size}
        run = trainer(name, shards, max_steps=1, optim="sgd", learning_rate=1.0, **sizes)
        before = torch.nn.utils.parameters_to_vector(run.model.parameters())
        run.train()
        return torch.nn.utils.parameters_to_vector(run.model.parameters()) - before

    whole = update(8)
    assert (update(1) - whole).norm() < 1e-4 * whole.norm()


def test_the_evaluation_loss_does_not_follow_the_training_batch(shards):
    def eval_loss(size, make):
        run = trainer("llava", shards, per_device_train_batch_size=size, per_device_eval_batch_size=5)
        return run.evaluate(make(run.args))["eval_loss"]

    model, processor = zoo.build("llava")
    collator, samples = TreeCollator(processor, model), vitkit.open_shards(shards)
    by_hand = torch.stack([model(**collator(samples[at : at + 5])).loss for at in (0, 5, 10)]).mean().item()
    assert eval_loss(64, lambda _: samples) == pytest.approx(by_hand)
    small, large = (eval_loss(size, lambda arguments: TreeDataset.for_trainer(shards, arguments)) for size in (1, 64))
    assert small == pytest.approx(by_hand, rel=0.02)
    assert large == pytest.approx(small) or math.isnan(large)  # an older Trainer does not skip a batch of padding


def test_labels_are_smoothed_as_the_manual_says_and_not_by_trainer(shards):
    with pytest.raises(VitkitError, match="does not shift"):
        trainer("llava", shards, label_smoothing_factor=0.1)
    [block] = (block for _, block in blocks(REPOSITORY / "docs" / "training.md") if "def smoothed" in block)
    exec(block.replace("0.1", "1e-7"), names := {"cross_entropy": torch.nn.functional.cross_entropy})
    plain, smoothing = (trainer("llava", shards, max_steps=1) for _ in range(2))
    smoothing.compute_loss_func = names["smoothed"]
    assert smoothing.train().training_loss == pytest.approx(plain.train().training_loss)


def test_metrics_over_batches_with_and_without_images():
    model, processor = zoo.build("llava")
    arguments = transformers.TrainingArguments("out", use_cpu=True, per_device_eval_batch_size=1)
    run = transformers.Trainer(model, arguments, TreeCollator(processor, model))
    run.compute_metrics = lambda found: {"lined_up": found.predictions.shape[:2] == found.label_ids.shape}
    assert run.evaluate(varied_batch())["eval_lined_up"]


def test_the_experts_balance_counts_once_in_a_step():
    model, processor = zoo.build("qwen3_vl_moe")
    batch = TreeCollator(processor, model)(varied_batch())
    plain = model(**batch).loss
    model.config.text_config.router_aux_loss_coef = 0.1
    whole = model(**batch, output_router_logits=True).loss
    batch["num_items_in_batch"] *= 4
    assert whole > plain and 4 * model(**batch, output_router_logits=True).loss == whole
