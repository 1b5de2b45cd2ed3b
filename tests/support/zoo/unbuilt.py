"""Why some model types are not built."""

import transformers as hf

_TYPES_BY_REASON = {
    "encoder-decoder": "florence2 pix2struct pp_formulanet t5gemma2 udop vision-encoder-decoder",
    "needs timm": "fast_vlm gemma3n perception_lm",
    "takes no chat: a captioning model": "blip blip-2 git kosmos-2",
    "takes no chat: one prompt, which the processor frames": "fuyu got_ocr2 kosmos-2.5 paligemma",
    "takes no chat: its Q-Former reads the one prompt": "instructblip instructblipvideo",
    "takes no chat: its processor is made without a chat template": "chameleon idefics",
    "takes no chat: it predicts a robot's actions": "pi0 pi05",
    "takes no chat: a safety classifier": "shieldgemma2",
    "takes no text-only chat: it turns one chart into a table": "pp_chart2table",
    "reads proteins, not images": "evolla",
    "a text-only backbone": "mistral4",
    "writes by block diffusion, not token by token": "diffusion_gemma",
}
REASONS = {name: reason for reason, names in _TYPES_BY_REASON.items() for name in names.split()}

if hf.__version__.startswith("5.17."):
    REASONS["deepseek_ocr2"] = "takes no text-only chat in transformers 5.17"
    REASONS["minicpmv4_6"] = "fails on images of different shapes in transformers 5.17"
