"""LoRA fine-tuning on shards with transformers.Trainer. Any of Trainer's arguments may follow.

python recipes/finetune.py shards --model Qwen/Qwen2.5-VL-3B-Instruct --output_dir adapter --bf16
torchrun --nproc-per-node 8 recipes/finetune.py shards --model ... --output_dir adapter --bf16
"""

import json
from argparse import BooleanOptionalAction

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForImageTextToText,
    AutoProcessor,
    HfArgumentParser,
    IntervalStrategy,
    Trainer,
    TrainingArguments,
)

from vitkit import TreeCollator, TreeDataset, VitkitError, open_shards


def setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    return name, json.loads(value)


def main() -> None:
    parser = HfArgumentParser(TrainingArguments, description=__doc__)
    parser.add_argument("shards")
    parser.add_argument("--model", required=True)
    parser.add_argument("--depth_dist")
    parser.add_argument("--max_length", type=int)
    parser.add_argument("--append_eos", action=BooleanOptionalAction, default=True)
    parser.add_argument(
        "--image_option", action="append", default=[], type=setting, metavar="NAME=JSON", help="of the processor"
    )
    parser.add_argument("--eval_split", help="scored after each epoch, or as --eval_strategy says")
    parser.set_defaults(learning_rate=2e-4, num_train_epochs=1, dataloader_num_workers=2)
    arguments, options = parser.parse_args_into_dataclasses()
    if options.eval_split and arguments.eval_strategy == "no":
        arguments.eval_strategy = IntervalStrategy.EPOCH

    processor = AutoProcessor.from_pretrained(options.model)
    for name, value in options.image_option:
        if not hasattr(processor.image_processor, name):
            parser.error(f"the image processor has no option {name!r}")
        setattr(processor.image_processor, name, value)
    dtype = torch.bfloat16 if arguments.bf16 else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(options.model, dtype=dtype)
    language = set(model.get_decoder().modules())
    targets = [name for name, part in model.named_modules() if part in language and type(part) is torch.nn.Linear]
    model = get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules=targets))

    trainer = Trainer(
        model=model,
        args=arguments,
        train_dataset=TreeDataset.for_trainer(options.shards, arguments, depth_dist=options.depth_dist),
        eval_dataset=open_shards(options.shards, options.eval_split) if options.eval_split else None,
        data_collator=TreeCollator(processor, model, max_length=options.max_length, append_eos=options.append_eos),
        processing_class=processor,
    )
    trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
    trainer.save_model()
    trainer.save_state()


if __name__ == "__main__":
    try:
        main()
    except VitkitError as error:
        raise SystemExit(error) from None
