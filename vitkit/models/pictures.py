"""One image through the model's processor: its tensors, and the text that stands for it."""

import re
from typing import Any, NamedTuple

import torch
from PIL import Image

from vitkit.models.families import family_of
from vitkit.runtime.errors import VitkitError

_THINNEST = 200


class Picture(NamedTuple):
    text: str
    """With each run of image tokens cut to one, so that tokenizing it again for every path is cheap."""
    runs: list[int]
    """The length of each of those runs."""
    grid: tuple[int, int]
    """Its rows and columns of tokens, for models that number them so."""
    tensors: dict[str, torch.Tensor]


class PictureMaker:
    def __init__(self, processor: Any, config: Any) -> None:
        self.processor, self.family = processor, family_of(config)
        self.token: str = processor.tokenizer.convert_ids_to_tokens(config.image_token_id)
        self._run = re.compile(f"(?:{re.escape(self.token)})+")
        self._merge = config.vision_config.spatial_merge_size if self.family.grid_positions else 1
        size = dict(processor.image_processor.size)
        self._grows_when_thin = bool(size.get("shortest_edge")) and not size.get("longest_edge")

    def __call__(self, image: Image.Image) -> Picture:
        refused = f"the model's processor refuses an image of {image.width}×{image.height}"
        if self._grows_when_thin and max(image.size) > _THINNEST * min(image.size):
            raise VitkitError(f"{refused}: scaled by its short side, it would fill the memory")
        try:
            output = self.processor(
                text=[self.processor.image_token],
                images=[[image]],
                return_tensors="pt",
                return_text_replacement_offsets=True,
            )
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            raise VitkitError(f"{refused}: {error}") from None
        text = output["text_replacement_offsets"][0][0]["replacement"]
        runs = [len(run) // len(self.token) for run in self._run.findall(text)]
        if not runs:
            raise VitkitError(f"{refused}: it gives no image tokens")
        tensors = {key: output[key] for key in self.family.pixel_keys if key in output}
        _, rows, columns = output["image_grid_thw"][0].tolist() if self.family.grid_positions else (0, 0, 0)
        return Picture(self._run.sub(self.token, text), runs, (rows // self._merge, columns // self._merge), tensors)
