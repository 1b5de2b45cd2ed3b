import json
import math
from pathlib import Path

import pytest
import transformers
from torch.utils.data import DataLoader

import vitkit
from tests.support import zoo
from tests.support.helpers import REPOSITORY, parents, process, read_lines, torchrun
from vitkit import TreeDataset, VitkitError


def epoch_of(dataset, epoch):
    dataset.set_epoch(epoch)
    return [(sample.key, parents(sample.tree)) for sample in dataset if sample]


def test_each_epoch_has_every_sample_once_in_a_new_order_with_new_trees(scene_shards):
    dataset = TreeDataset(scene_shards, trees_per_step=8)
    first, second = epoch_of(dataset, 0), epoch_of(dataset, 1)
    assert (len(dataset), dataset.steps, dataset.padding) == (64, 8, 4)
    assert sorted(first) == [(sample.key, parents(sample.tree)) for sample in vitkit.open_shards(scene_shards)]
    assert dict(first).keys() == dict(second).keys() and list(dict(first)) != list(dict(second))
    assert dict(first) != dict(second) and epoch_of(dataset, 0) == first


def test_the_order_of_local_shards_is_fixed_whatever_the_cache_size(shards):
    dataset = TreeDataset(shards, 1, seed=3, cache_size="1kB")
    assert [int(key[-2:]) for key, _ in epoch_of(dataset, 2)] == [13, 6, 11, 4, 12, 10, 8, 7, 14, 3, 1, 0, 5, 2, 9]


def test_shards_built_with_no_depth_keep_their_parents(mixed):
    vitkit.shard(mixed)
    stored = [(sample.key, parents(sample.tree)) for sample in vitkit.open_shards("shards")]
    assert sorted(epoch_of(TreeDataset("shards", 1), 1)) == stored
    assert sorted(epoch_of(TreeDataset("shards", 1, depth_dist="beta"), 1)) != stored


@pytest.mark.parametrize("world_size", [1, 2, 3, 7])
def test_a_step_is_the_same_on_any_number_of_ranks(shards, world_size):
    dataset = TreeDataset(shards, trees_per_step=4)
    ranks = [dataset.batches(rank, world_size, start_step=1) for rank in range(world_size)]
    steps = [[index for share in shares for index in share] for shares in zip(*ranks, strict=True)]
    assert steps == [[4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15]]


def test_resuming_reads_nothing_that_it_skips(shards, monkeypatch):
    dataset = TreeDataset(shards, trees_per_step=4)
    reads, reading = [], dataset.shards._reading
    monkeypatch.setattr(dataset.shards, "_reading", lambda *span: reads.append(span) or reading(*span))
    assert len(list(DataLoader(dataset, batch_sampler=dataset.batches(start_step=3), collate_fn=list))) == 1
    assert len(reads) == 3


def test_persistent_workers_follow_the_epoch(scene_shards):
    dataset = TreeDataset(scene_shards, trees_per_step=6)
    loader = DataLoader(dataset, 3, collate_fn=list, num_workers=2, persistent_workers=True)
    for epoch in (0, 1):
        expected = epoch_of(dataset, epoch)
        assert [(sample.key, parents(sample.tree)) for batch in loader for sample in batch] == expected


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_shuffling_loader_is_refused(scene_shards, batch_size):
    with pytest.raises(VitkitError, match="for_trainer"):
        list(DataLoader(TreeDataset(scene_shards, 4), batch_size, shuffle=True, collate_fn=list))


def test_two_ranks_finish_together_and_one_rank_resumes_exactly(shards):
    def run(ranks, *arguments):
        result = torchrun(ranks, REPOSITORY / "tests" / "support" / "distributed_loop.py", shards, *arguments)
        logs = sorted(Path().glob("rank-*.jsonl"))
        steps = [read_lines(log) for log in logs]
        for log in logs:
            log.unlink()
        assert steps and all(math.isfinite(entry["loss"]) for log in steps for entry in log), result.stderr
        return result.returncode, [
            [tuple(s) for entry in step for s in entry["seen"]] for step in zip(*steps, strict=True)
        ]

    status, whole = run(2, 0)
    assert (status, len(whole)) == (0, 8)
    assert [seen for step in whole for seen in step] == epoch_of(TreeDataset(shards, 2), 1)
    status, before = run(2, 0, 3)
    assert status != 0 and before + run(1, 3)[1] == whole


def test_trainer_draws_each_epoch_and_resumes_exactly(shards):
    def train(**resume):
        model, processor = zoo.build("qwen3_vl")
        arguments = transformers.TrainingArguments(
            "out",
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            num_train_epochs=2,
            save_steps=5,
            use_cpu=True,
        )
        dataset, collator, seen = TreeDataset.for_trainer(shards, arguments), vitkit.TreeCollator(processor, model), []

        def collate(samples):
            seen.extend((sample.key, parents(sample.tree)) for sample in samples if sample)
            return collator(samples)

        transformers.Trainer(model, arguments, collate, dataset).train(**resume)
        return dataset, seen

    dataset, seen = train()
    assert seen == epoch_of(dataset, 0) + epoch_of(dataset, 1)
    assert train(resume_from_checkpoint="out/checkpoint-5")[1] == epoch_of(dataset, 1)[4:]


def test_the_fine_tuning_recipe_on_two_ranks(shards):
    for part in zoo.build("llava"):
        part.save_pretrained("model")
    arguments = [REPOSITORY / "recipes" / "finetune.py", shards, "--model", "model", "--output_dir", "out"]
    arguments += ["--per_device_train_batch_size", 1, "--num_train_epochs", 2, "--use_cpu", "--learning_rate", 0.01]
    arguments += ["--eval_split", "train", "--image_option", "do_normalize=false", "--dataloader_num_workers", 0]
    result = torchrun(2, *arguments)
    assert result.returncode == 0, result.stderr
    state = transformers.TrainerState.load_from_json("out/trainer_state.json")
    assert state.global_step == 16 and math.isfinite(state.log_history[-1]["train_loss"])
    first, second = (entry["eval_loss"] for entry in state.log_history if "eval_loss" in entry)
    assert second < first and not transformers.AutoProcessor.from_pretrained("out").image_processor.do_normalize
    assert Path("out/adapter_model.safetensors").exists()


def test_the_experiment_recipe():
    result = process(
        REPOSITORY / "recipes" / "turn_depth_experiment.py", ".", "--scenes", 40, "--epochs", 2, "--seeds", 1
    )
    tokens = {run["depth"]: run["tokens"] for run in map(json.loads, result.stdout.splitlines())}
    assert tokens["multi"] < tokens["beta"] < tokens["single"], result.stderr  # the root repeats the instruction
    assert Path("turn-depth.png").exists()
