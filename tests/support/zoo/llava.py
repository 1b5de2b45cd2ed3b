"""LLaVA and its descendants."""

import transformers as hf

from .configs import SQUARE
from .idefics import GRANITE_CHAT
from .qwen import PIXELS, VISION_MARKS, qwen_tokenizer
from .recipes import recipe
from .templates import FromTrl, chatml, vicuna
from .vocabulary import sentencepiece_like, tokenizer

CLIP = {"size": {"shortest_edge": 32}, "crop_size": SQUARE}
LARGE_PATCHES = {"patch_size": 16, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
GRIDS = {"image_grid_pinpoints": [[32, 32], [32, 64], [64, 32], [64, 64]]}


def llama_tokenizer(**named):
    return tokenizer("</s>", bos="<s>", kind=sentencepiece_like, image_token="<image>", **named)


@recipe("llava", vicuna("<image>\n"))
def llava():
    images = hf.CLIPImageProcessor(**CLIP)
    processor = hf.LlavaProcessor(images, llama_tokenizer(), 8, "default", num_additional_image_tokens=1)
    return processor, {"text_config": {"model_type": "mistral", "sliding_window": 24}}


@recipe("llava_onevision", chatml("<image>\n"))
def llava_onevision():
    images = hf.LlavaOnevisionImageProcessor(size=SQUARE, **GRIDS)
    words = qwen_tokenizer(image_token="<image>", video_token="<video>")
    processor = hf.LlavaOnevisionProcessor(images, words, hf.LlavaOnevisionVideoProcessor(), 4, "full")
    return processor, {"vision_config": {"patch_size": 16}, **GRIDS}


@recipe("llava_onevision1_5", FromTrl("qwen2_5_vl"))
def llava_onevision1_5():
    images = hf.Qwen2VLImageProcessor(patch_size=8, temporal_patch_size=1, size=PIXELS)
    return hf.Exaone4_5_Processor(images, qwen_tokenizer(), hf.Qwen2VLVideoProcessor()), VISION_MARKS


@recipe("vipllava", vicuna("<image>\n"))
def vipllava():
    processor, _ = llava()
    return processor, {"vision_feature_layers": [-2, -1]}


@recipe("llava_next", FromTrl("llava_next"))
def llava_next():
    processor = hf.LlavaNextProcessor(hf.LlavaNextImageProcessor(**CLIP, **GRIDS), llama_tokenizer(), **LARGE_PATCHES)
    return processor, {"vision_config": {"patch_size": 16}, **GRIDS}


@recipe("llava_next_video", vicuna("<image>\n"))
def llava_next_video():
    images = hf.LlavaNextImageProcessor(**CLIP, **GRIDS)
    words = llama_tokenizer(video_token="<video>")
    processor = hf.LlavaNextVideoProcessor(hf.LlavaNextVideoVideoProcessor(), images, words, **LARGE_PATCHES)
    return processor, {"vision_config": {"patch_size": 16}, **GRIDS}


@recipe("video_llava", vicuna("<image>\n"))
def video_llava():
    images = hf.VideoLlavaImageProcessor(**CLIP)
    words = llama_tokenizer(video_token="<video>")
    processor = hf.VideoLlavaProcessor(images, hf.VideoLlavaVideoProcessor(), words, **LARGE_PATCHES)
    return processor, {"vision_config": {"patch_size": 16}}


@recipe("granite4_vision", GRANITE_CHAT)
def granite4_vision():
    words = tokenizer("<|end_of_text|>", "<|start_of_role|> <|end_of_role|>", image_token="<image>")
    images = hf.LlavaNextImageProcessor(**CLIP, **GRIDS)
    return hf.Granite4VisionProcessor(images, words, 8, "full", downsample_rate="1/2"), {
        "text_config": {"model_type": "granite4_vision_text", "attention_multiplier": 0.25},
        "vision_config": {"model_type": "siglip_vision_model", "hidden_size": 64},  # its Q-Former's heads are 64 wide
        "qformer_config": {"hidden_size": 64, "encoder_hidden_size": 64},
        "vision_feature_select_strategy": "full",
        "downsample_rate": "1/2",
        "deepstack_layer_map": [[-1, 0]],
        "spatial_target_layers": [1],
        **GRIDS,
    }
