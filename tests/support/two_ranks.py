"""Under torchrun, with model types as arguments: prints each whose DDP gradients equal those of each turn alone."""

import sys

import torch
import torch.distributed as dist

from tests.support import zoo
from tests.support.models import gradients, loss_of_each_turn_alone
from tests.support.samples import varied_batch
from vitkit import TreeCollator
from vitkit.models.loading import with_lora


def check(name):
    model, processor = zoo.build(name)
    model = with_lora(model, seed=0)
    adapters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for parameter in adapters:  # half of them start at zero, which hides the other half's gradients
        torch.nn.init.normal_(parameter, std=0.05)
    collator, samples = TreeCollator(processor, model), varied_batch()
    alone = loss_of_each_turn_alone(model, processor, samples, collator.tree_tokenizer.template.end_of_turn)
    expected = gradients(model, alone)

    model.get_decoder().train()
    model.get_decoder().gradient_checkpointing_enable({"use_reentrant": False})
    batch = collator([one for one in samples if bool(one.images) == bool(dist.get_rank())])
    dist.all_reduce(batch["num_items_in_batch"])
    parallel = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    loss = parallel(**batch).loss
    (loss * dist.get_world_size()).backward()
    dist.all_reduce(loss := loss.detach())
    found = torch.cat([(torch.zeros_like(one) if one.grad is None else one.grad).flatten() for one in adapters])
    assert expected.abs().max() > 1e-3
    torch.testing.assert_close(loss, alone, atol=1e-4, rtol=0)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for name in sys.argv[1:]:
        check(name)
        if dist.get_rank() == 0:
            print(name, flush=True)
    dist.destroy_process_group()
