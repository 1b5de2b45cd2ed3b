"""Public files that cannot be redistributed. These tests skip where they are absent."""

import json
from pathlib import Path

import pytest

import vitkit
from tests.helpers import convert, kinds
from tests.test_shard import assert_stock_readers_return_everything


@pytest.mark.parametrize(
    ("name", "to"),
    [
        ("vqa-rad/llava.json", "llava"),
        ("llava-mix665k-slice/llava_v1_5_mix665k_s.json", "llava"),
        ("llava-mix665k-slice/blip_laion_cc_sbu_558k_s.json", "llava"),
        ("scienceqa/llava_test_CQM-A.json", "llava"),
        ("fastchat/dummy_conversation.json", "llava"),
        ("qwen3-vl/demo/single_images.json", "llava"),
        ("llama-factory/data/mllm_demo.json", "messages"),
    ],
)
def test_round_trip(real_data, name, to):
    vitkit.convert(convert(real_data / name)[1].output, to, "back.json")
    assert json.loads(Path("back.json").read_text()) == json.loads((real_data / name).read_text())


def test_the_mixtures_standing_instructions(real_data):
    trees, _ = convert(real_data / "llava-mix665k-slice/llava_v1_5_mix665k_s.json")
    later_turns = [len(tree.turns) - 1 for tree in trees if tree.turns[0].instruction]
    assert (len(later_turns), sum(later_turns)) == (26, 193)


def test_vqa_rad_grouped(real_data):
    _, report = convert(real_data / "vqa-rad/trainset.json", group_by_image=True)
    assert (report.written, report.turns, kinds(report)["conflicting-answers"]) == (314, 3064, 24)


def test_vqa_rad_through_stock_readers(real_data, tmp_path):
    source = real_data / "vqa-rad/llava.json"
    assert vitkit.shard(source, depth_dist="geometric").ok
    assert_stock_readers_return_everything(source, tmp_path / "shards", tmp_path / "cache")
