"""Other models that read an image whole, at its own shape, as Qwen's do."""

import transformers as hf

from .configs import mrope
from .qwen import PIXELS, WINDOWED_VISION, qwen_images, qwen_tokenizer
from .recipes import recipe
from .templates import chatml, stand_in
from .vocabulary import tokenizer

QWEN_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
ERNIE_CHAT = stand_in(
    start="<|begin_of_sentence|>",
    opening="m.role | capitalize ~ ': '",
    image="<|IMAGE_START|><|IMAGE_PLACEHOLDER|><|IMAGE_END|>",
    closing=r"'<|end_of_sentence|>' if m.role == 'assistant' else '\n'",
    prompt="Assistant: ",
)
EXAONE_CHAT = stand_in(
    opening=r"'<|' ~ m.role ~ '|>\n'",
    image="<vision><|image_pad|></vision>",
    closing=r"'<|endofturn|>\n'",
    prompt="<|assistant|>\n",
)
HUNYUAN_CHAT = stand_in(
    start="<|hy_begin|>",
    opening="''",
    image="<|image_start|><|image_pad|><|image_end|>",
    closing="'<|hy_' ~ m.role ~ '|>'",  # the role follows its turn
    prompt="",
)


def marks(image, video):
    """The named tokens for images and videos: the placeholder, the start and the end of each."""
    names = [f"{medium}{part}_token" for medium in ("image", "video") for part in ("", "_start", "_end")]
    return dict(zip(names, f"{image} {video}".split(), strict=True))


def ernie_tokenizer():
    named = marks(
        "<|IMAGE_PLACEHOLDER|> <|IMAGE_START|> <|IMAGE_END|>", "<|VIDEO_PLACEHOLDER|> <|VIDEO_START|> <|VIDEO_END|>"
    )
    return tokenizer("<|end_of_sentence|>", bos="<|begin_of_sentence|>", add_bos=False, **named)


@recipe("cosmos3_edge", chatml(QWEN_IMAGE))
def cosmos3_edge():
    images = qwen_images(hf.Cosmos3EdgeImageProcessor)
    words = qwen_tokenizer()
    words.init_kwargs["return_mm_token_type_ids"] = True  # the model needs them, and the processor's default is off
    processor = hf.Cosmos3EdgeProcessor(images, words, hf.Cosmos3EdgeVideoProcessor())
    return processor, {"text_config": {"rope_parameters": mrope(4, 2, 2)}}


@recipe("ernie4_5_vl_moe", ERNIE_CHAT)
def ernie4_5_vl_moe():
    """Text tokens and image tokens have separate experts."""
    images = qwen_images(hf.Ernie4_5_VLMoeImageProcessor)
    videos = hf.Ernie4_5_VLMoeVideoProcessor(draw_on_frames=False)  # drawing needs a font file
    processor = hf.Ernie4_5_VLMoeProcessor(images, ernie_tokenizer(), videos)
    return processor, {"text_config": {"rope_parameters": mrope(3, 3, 2), "moe_intermediate_size": [16, 8]}}


@recipe("paddleocr_vl", ERNIE_CHAT)
def paddleocr_vl():
    return hf.PaddleOCRVLProcessor(qwen_images(hf.PaddleOCRVLImageProcessor), ernie_tokenizer()), {
        "text_config": {"rope_parameters": mrope(4, 2, 2)},
        "vision_start_token_id": "<|IMAGE_START|>",
        "vision_end_token_id": "<|IMAGE_END|>",
    }


@recipe("exaone4_5", EXAONE_CHAT)
def exaone4_5():
    special = "<|system|> <|user|> <|assistant|> <vision> </vision> <|image_pad|> <|video_pad|>"
    processor = hf.Exaone4_5_Processor(qwen_images(), tokenizer("<|endofturn|>", special), hf.Qwen2VLVideoProcessor())
    return processor, {"vision_config": WINDOWED_VISION}


@recipe("hunyuan_vl", HUNYUAN_CHAT)
def hunyuan_vl():
    named = marks("<|image_pad|> <|image_start|> <|image_end|>", "<|video_pad|> <|video_start|> <|video_end|>")
    words = tokenizer("<|hy_assistant|>", "<|hy_begin|> <|hy_system|> <|hy_user|>", **named)
    return hf.HunYuanVLProcessor(qwen_images(hf.HunYuanVLImageProcessor), words), {
        "text_config": {"head_dim": 16, "rope_parameters": mrope(2, 2, 2, 2)},
        "vision_config": {"num_key_value_heads": 2, "max_image_size": 64},
        "im_start_id": words.image_start_token_id,
        "im_end_id": words.image_end_token_id,
    }


@recipe("hyperclovax_vision_v2", chatml(QWEN_IMAGE))
def hyperclovax_vision_v2():
    processor = hf.HyperCLOVAXVisionV2Processor(qwen_images(), qwen_tokenizer(), hf.Qwen2VLVideoProcessor())
    return processor, {"text_config": {"attention_multiplier": 0.25}, "vision_config": WINDOWED_VISION}


@recipe("ovis2_5", chatml("<ovis_image>\n"))
def ovis2_5():
    named = marks(
        "<ovis_image> <ovis_image_start> <ovis_image_end>", "<ovis_video> <ovis_video_start> <ovis_video_end>"
    )
    images = qwen_images(hf.Ovis2_5ImageProcessor)
    processor = hf.Ovis2_5Processor(images, qwen_tokenizer(**named), hf.Ovis2_5VideoProcessor())
    return processor, {"vision_config": {"vocab_size": 16}}


@recipe("video_llama_3", chatml("<|image_pad|>\n"))
def video_llama_3():
    images = hf.VideoLlama3ImageProcessor(patch_size=16, size=PIXELS)
    processor = hf.VideoLlama3Processor(images, qwen_tokenizer(), hf.VideoLlama3VideoProcessor())
    return processor, {"vision_config": {"patch_size": 16}}


@recipe("nemotron_h_omni", chatml("<image>\n"))
def nemotron_h_omni():
    """Its layers are Mamba, experts, attention and a plain MLP."""
    words = qwen_tokenizer("<image> <video> <img> </img> <so_embedding> <so_start> <so_end>")
    images = hf.NemotronH_Omni_Reasoning_V3ImageProcessor(patch_size=8, min_num_patches=4, max_num_patches=64)
    videos = hf.NemotronH_Omni_Reasoning_V3VideoProcessor()
    mamba = {"mamba_num_heads": 4, "mamba_head_dim": 16, "ssm_state_size": 8, "n_groups": 1, "chunk_size": 16}
    return hf.NemotronH_Omni_Reasoning_V3Processor(images, videos, words, hf.ParakeetFeatureExtractor()), {
        "text_config": {**mamba, "moe_shared_expert_intermediate_size": 16},
        "vision_config": {"max_img_size": 128},
        "vision_hidden_size": 32,
    }
