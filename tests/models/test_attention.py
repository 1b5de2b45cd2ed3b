import random

import pytest
import torch
import transformers
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import scaled_dot_product_attention

from tests.support import zoo
from tests.support.forests import assert_flex_attention_equals_the_reference, random_mask, visible_pairs
from tests.support.models import RECURRENT, assert_equal_to_each_turn_alone
from tests.support.samples import forked, varied_batch
from vitkit import TreeCollator
from vitkit.models import attention, kernels, mixers, steps


@pytest.mark.parametrize("seed", range(12))
def test_the_reference_equals_one_dense_mask(seed, monkeypatch):
    monkeypatch.setattr(attention, "_QUERIES_AT_ONCE", random.Random(seed).choice([50, 1024]))
    mask = random_mask(seed)
    inputs = [torch.randn(1, heads, len(mask.forest), 8, requires_grad=True) for heads in (4, 2, 2)]
    found = mask.attend(*inputs, None)
    expected = scaled_dot_product_attention(*inputs, visible_pairs(mask), enable_gqa=True)
    for result in (found, expected):
        result.gradients = torch.autograd.grad(result.sin().sum(), inputs)
    torch.testing.assert_close((found, found.gradients), (expected, expected.gradients), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("seed", range(12))
def test_flex_attentions_tiles_cover_exactly_what_is_seen(seed):
    mask = random_mask(seed)
    tiles, size = kernels.block_mask(mask.rule, mask.device), len(mask.forest)
    length = tiles.seq_lengths[0]
    pairs = torch.eye(length, dtype=torch.bool)
    pairs[:size, :size] = visible_pairs(mask)
    by_tile = pairs.view(length // 128, 128, length // 128, 128)
    assert tiles.to_dense()[0, 0].bool().ge(by_tile.any((1, 3))).all()
    for row, (count, columns) in enumerate(
        zip(tiles.full_kv_num_blocks[0, 0], tiles.full_kv_indices[0, 0], strict=True)
    ):
        assert by_tile.all((1, 3))[row, columns[:count]].all()
    inputs = torch.randn(3, 1, 2, length, 16)
    with torch.compiler.set_stance("force_eager"):
        found = flex_attention(*inputs, block_mask=tiles)
    torch.testing.assert_close(found, scaled_dot_product_attention(*inputs, pairs), atol=1e-4, rtol=0)


def test_flex_attention_is_traced_for_any_length_at_once(monkeypatch):
    """With its gradients. Only the last step, making the GPU's kernel, is left out."""
    traced = torch.compile(flex_attention, fullgraph=True, backend="aot_eager")
    monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)
    monkeypatch.setattr(kernels, "_compiled", lambda: traced)
    assert_flex_attention_equals_the_reference(range(6), "cpu")


def packed_attention(module, query, key, value, mask, *, cu_seq_lens_q, scaling, sliding_window, **_):
    """The contract of transformers' flash-attention, which runs only on a GPU."""
    places = torch.arange(query.shape[2])
    sequence, back = torch.bucketize(places, cu_seq_lens_q, right=True), places[:, None] - places
    visible = (sequence[:, None] == sequence) & (back >= 0) & (back < (sliding_window or len(places)))
    module.config.packed_calls += 1
    return scaled_dot_product_attention(query, key, value, visible, scale=scaling, enable_gqa=True).transpose(
        1, 2
    ), None


def broken_attention(*_, **__):
    raise RuntimeError("no kernel image")


def leaking_attention(module, query, *arguments, **options):
    return packed_attention(module, query, *arguments, **options | {"cu_seq_lens_q": torch.tensor([0, query.shape[2]])})


@pytest.mark.parametrize(
    ("kernel", "warning"), [(packed_attention, None), (broken_attention, "fails"), (leaking_attention, "differs")]
)
def test_chains_use_the_models_packed_attention_if_it_agrees_with_the_reference(kernel, warning, monkeypatch, recwarn):
    monkeypatch.setattr(kernels, "verdicts", {})
    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "flash_test", kernel)
    model, processor = zoo.build("llava")
    collator, chains = TreeCollator(processor, model), [forked(-1, 0), forked(-1, 0, 1, images=())]
    expected = [model(**collator(samples)).loss for samples in (chains, varied_batch())]
    config = model.config.text_config
    config._attn_implementation, config.packed_calls = "flash_test", 0
    model.train().gradient_checkpointing_enable()
    found = [model(**collator(samples)).loss for samples in (chains, varied_batch())]
    sum(found).backward()
    torch.testing.assert_close(found, expected)
    said = [str(one.message) for one in recwarn if "flash_test" in str(one.message)]
    assert (len(said) == 1 and warning in said[0]) if warning else (not said and config.packed_calls == 1 + 2 + 2)


def kept_for_backward(model, batch):
    sizes = {}

    def count(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        loss = model(**batch).loss
    return loss.requires_grad and sum(sizes.values())


@pytest.mark.parametrize("name", ["llava", "qwen2_vl", "qwen3_5"])
def test_memory_is_linear_in_a_chats_length(name, monkeypatch):
    monkeypatch.setattr(attention, "_QUERIES_AT_ONCE", 256)
    model, processor = zoo.build(name)
    collator = TreeCollator(processor, model, max_length=1 << 20)
    short, long = (kept_for_backward(model, collator([forked(*range(-1, turns))])) for turns in (25, 75))
    assert short < long < 3.3 * short


def test_paths_that_are_computed_again_give_the_same_gradients(monkeypatch):
    monkeypatch.setattr(mixers, "_MOST_REPEATED", 0)
    assert assert_equal_to_each_turn_alone(*zoo.build("llama4"), varied_batch()).layout == "trees"


@pytest.mark.parametrize("stem", [2, 64])
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_go_on_from_their_state_at_a_fork(name, stem, monkeypatch):
    monkeypatch.setattr(steps, "SHORTEST_STEM", stem)
    model, processor = zoo.build(name)
    samples = [*varied_batch(), forked(-1, 0, 1, 2, 3, 3, 0, -1, system="Be brief. " * 20)]
    assert assert_equal_to_each_turn_alone(model, processor, samples).layout == "trees"
    assert model._tree_forward.layers.resumes


def test_a_mixers_projections_see_each_token_once():
    model, processor = zoo.build("qwen3_5")
    collator, projected = TreeCollator(processor, model), []
    collator.probe()
    projection = model.get_decoder().layers[0].linear_attn.in_proj_qkv
    projection.register_forward_hook(lambda _, inputs, __: projected.append(inputs[0].shape[:2].numel()))
    model(**(batch := collator([forked(-1, -1, -1, -1, images=())])))
    assert projected == [batch["input_ids"].numel()]
