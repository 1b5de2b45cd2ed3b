"""LoRA fine-tuning on shards with transformers.Trainer. Any of Trainer's arguments may follow.

python recipes/finetune.py shards --model Qwen/Qwen2.5-VL-3B-Instruct --output_dir adapter --bf16
torchrun --nproc-per-node 8 recipes/finetune.py shards --model ... --output_dir adapter --bf16
"""

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForImageTextToText, AutoProcessor, HfArgumentParser, Trainer, TrainingArguments

from vitkit import TreeCollator, TreeDataset


def main() -> None:
    parser = HfArgumentParser(TrainingArguments, description=__doc__)
    parser.add_argument("shards")
    parser.add_argument("--model", required=True)
    parser.add_argument("--depth_dist")
    parser.add_argument("--max_length", type=int)
    parser.add_argument("--append_eos", action="store_true")
    parser.set_defaults(learning_rate=2e-4, num_train_epochs=1, ddp_find_unused_parameters=False)
    arguments, options = parser.parse_args_into_dataclasses()

    processor = AutoProcessor.from_pretrained(options.model)
    dtype = torch.bfloat16 if arguments.bf16 else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(options.model, dtype=dtype, attn_implementation="sdpa")
    language_layers = r".*(language_model|text_model)\..*_proj"
    model = get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules=language_layers))

    trainer = Trainer(
        model=model,
        args=arguments,
        train_dataset=TreeDataset.for_trainer(options.shards, arguments, depth_dist=options.depth_dist),
        data_collator=TreeCollator(
            processor, model, max_length=options.max_length, append_eos=options.append_eos, answer_logits_only=True
        ),
        processing_class=processor,
    )
    trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
    trainer.save_model()
    trainer.save_state()


if __name__ == "__main__":
    main()
