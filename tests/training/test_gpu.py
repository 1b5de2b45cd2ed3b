"""`pytest -m gpu`. Nothing here downloads."""

import pytest
import torch
import transformers

import vitkit
from tests.support import zoo
from tests.support.forests import assert_flex_attention_equals_the_reference
from tests.support.helpers import REPOSITORY, process
from tests.support.models import ON_ROWS, TYPICAL, assert_equal_to_each_turn_alone, saved
from tests.support.samples import forked, varied_batch
from vitkit.models import kernels

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("name", TYPICAL)
def test_loss_and_gradients_equal_each_turn_alone(name):
    model, processor = zoo.build(name)
    verdict = assert_equal_to_each_turn_alone(model.cuda(), processor, varied_batch())
    assert verdict.layout == ("rows" if name in ON_ROWS else "trees") and all(kernels.verdicts.values())


def test_flex_attention_equals_the_reference_at_any_length_without_compiling_for_each():
    assert_flex_attention_equals_the_reference(range(24), "cuda")


@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_5"])
def test_flex_attention_in_bf16_with_activation_checkpointing(name):
    model, processor = zoo.build(name)
    model.to("cuda", torch.bfloat16).train().gradient_checkpointing_enable()
    collator = vitkit.TreeCollator(processor, model)
    for turns in (1, 40, 7, 90):
        model(**collator([*varied_batch(), forked(*[-1] * turns)]).to("cuda")).loss.backward()
    assert collator.probe().layout == "trees" and kernels.verdicts and all(kernels.verdicts.values())
    assert model.get_input_embeddings().weight.grad.isfinite().all()


@pytest.mark.parametrize("name", [None, "qwen2_5_vl", "gemma3"])
def test_validate_in_bf16(name, scene_shards):
    report = vitkit.validate(scene_shards, train_steps=30, model=name and saved(name))
    assert (report.passed, report.training.device) == (True, "cuda:0")


@pytest.mark.parametrize("decode", ["greedy", "geass", "vcd"])
@pytest.mark.parametrize("name", ["llava", "qwen2_5_vl", "gemma3", "qwen3_5"])
def test_eval_in_bf16(name, decode, scene_shards):
    options = {"protocol": "latin", "decode": decode, "limit": 2, "max_new_tokens": 4, "caption_tokens": 4}
    report = vitkit.evaluate(scene_shards, saved(name), device="cuda", **options)
    assert vitkit.score(report.output).metrics == report.metrics


def test_the_fine_tuning_recipe_in_bf16(scene_shards):
    arguments = [scene_shards, "--model", saved("qwen2_5_vl"), "--output_dir", "out", "--bf16", "--logging_steps", 8]
    result = process(
        REPOSITORY / "recipes" / "finetune.py", *arguments, "--num_train_epochs", 4, "--learning_rate", 0.01
    )
    assert result.returncode == 0, result.stderr
    first, *_, last, _ = transformers.TrainerState.load_from_json("out/trainer_state.json").log_history
    assert last["loss"] < first["loss"]
