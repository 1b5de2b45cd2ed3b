import pytest
import torch

from tests.support import zoo
from tests.support.models import RECURRENT, assert_equal_to_each_turn_alone
from tests.support.samples import forked, varied_batch
from vitkit import TreeCollator
from vitkit.models import attention


def plant_a_leak(model, strength=0.2):
    """One layer also hears the token before it in the row. On a path that is causal; at a fork it is a sibling."""

    def leak(_, __, output):
        return output + strength * torch.nn.functional.pad(output, (0, 0, 1, -1))

    model.get_decoder().layers[0].register_forward_hook(leak)


@pytest.mark.parametrize("name", ["qwen3_vl", "qwen3_5", "gemma3"])
def test_a_planted_leak_gives_rows_and_the_right_loss(name):
    model, processor = zoo.build(name)
    plant_a_leak(model)
    verdict = assert_equal_to_each_turn_alone(model, processor, varied_batch())
    assert verdict.layout == "rows" and "differ" in verdict.reason


@pytest.mark.parametrize("leaks", [False, True])
@pytest.mark.parametrize("name", ["llava", "qwen3_vl", "gemma3", *RECURRENT])
def test_the_probe_in_bf16(name, leaks):
    model, processor = zoo.build(name)
    if leaks:
        plant_a_leak(model)
    assert TreeCollator(processor, model.bfloat16()).probe().layout == ("rows" if leaks else "trees")


def test_wrong_positions_are_found_in_bf16():
    model, processor = zoo.build("hunyuan_vl")
    assert "positions" in TreeCollator(processor, model.bfloat16()).probe().reason


def test_the_first_batch_says_that_it_runs_as_rows():
    model, processor = zoo.build("llava")
    collator = TreeCollator(processor, model.train())
    plant_a_leak(model)
    with pytest.warns(UserWarning, match="one row a path"):
        model(**collator([forked(-1, -1)]))
    assert all(module.training for module in model.modules())


def test_the_probe_crosses_a_long_window(monkeypatch):
    model, processor = zoo.build("llava")
    model.config.text_config.sliding_window = 600
    assert TreeCollator(processor, model).probe().layout == "trees"
    monkeypatch.setattr(attention.Sight, "windows", lambda sight, _: sight.behind + (1 << 30))
    assert TreeCollator(processor, model).probe().layout == "rows"
