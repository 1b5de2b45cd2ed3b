"""A language model names the visual skills that a question needs. Its answers are cached by the question's text."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from xxhash import xxh3_64_intdigest

from vitkit.models.endpoint import Endpoint
from vitkit.models.loading import load_frozen, loading, model_digest
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.parallel import map_requests
from vitkit.storage.cache import Cache

# Asked for skills alone, a small model latches on to the question's nouns. The kind of answer steadies it.
_TASK = (
    "You are given a question about an image that you cannot see. Do not answer it. "
    "Say what kind of answer it asks for. Then name the visual skills that answering it needs, in a few words, "
    "without naming the things that it asks about."
)
_OPENING = "It asks for"
_EXAMPLES = {
    "What is written on the shop's sign?": "some words. Skills: reading text",
    "How many cows are in the field?": "a number. Skills: counting",
    "What is to the left of the sofa?": "a thing. Skills: spatial relations",
    "Which year had the highest sales?": "a label. Skills: reading charts, comparing values",
    "Is there a bicycle?": "yes or no. Skills: detecting presence",
    "What colour are the curtains?": "a colour. Skills: recognising colour",
    "Which country is this dish from?": "a name. Skills: outside knowledge",
    "Is the dog bigger than the cat?": "a size. Skills: judging size",
    "What is the woman doing?": "an action. Skills: recognising actions",
    "How many windows does the house have?": "a number. Skills: counting",
    "What material is the bowl made of?": "a material. Skills: recognising material",
    "Where is the clock?": "a place. Skills: locating",
    "What animal is this?": "a name. Skills: naming objects",
}
_LONGEST_QUESTION, _LONGEST_ANSWER = 1000, 20
"""In characters, and in tokens."""
_SLOT = "\ue000"


def _chat(question: str) -> list[dict[str, Any]]:
    turns = [("system", _TASK)]
    for asked, skills in _EXAMPLES.items():
        turns += [("user", f"Question: {asked}"), ("assistant", f"{_OPENING} {skills}")]
    return [{"role": role, "content": text} for role, text in (*turns, ("user", f"Question: {question}"))]


class Describer:
    def __init__(self, name: str, endpoint: str | None, device: torch.device) -> None:
        self._complete: _Local | _Remote = _Remote(name, endpoint) if endpoint else _Local(name, device)
        self.cache = Cache("skills", (endpoint, name) if endpoint else model_digest(name), _chat(""))

    def describe(self, questions: Sequence[str]) -> list[str]:
        def make(positions: list[int]) -> list[bytes]:
            replies = self._complete([shortened[position] for position in positions])
            return [reply.strip().removeprefix(_OPENING).strip().partition("\n")[0].encode() for reply in replies]

        # A long question usually ends with what it asks.
        shortened = [question[-_LONGEST_QUESTION:] for question in questions]
        keys = [xxh3_64_intdigest(question.encode()) for question in shortened]
        return [skills.decode() for skills in self.cache.get(keys, make, 32)]


class _Remote:
    def __init__(self, name: str, url: str) -> None:
        self._endpoint = Endpoint(url, name, key_variable="VITKIT_API_KEY", concurrency=16)

    def __call__(self, questions: list[str]) -> list[str]:
        def ask(question: str) -> tuple[str, str]:
            return question, self._endpoint.complete(_chat(question), _LONGEST_ANSWER)

        replies = dict(map_requests(ask, questions, self._endpoint.concurrency))
        return [replies[question] for question in questions]


class _Local:
    """The examples are most of the prompt, so they run once and every batch continues from their cache."""

    def __init__(self, name: str, device: torch.device) -> None:
        with loading(name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if not self._tokenizer.chat_template:
            raise VitkitError(f"{name} has no chat template; name an instruction-tuned model as the describer")
        self._model = load_frozen(transformers.AutoModelForCausalLM, name, device)
        prompt = self._tokenizer.apply_chat_template(
            _chat(_SLOT), tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        before, after = str(prompt).split(f" {_SLOT}")
        self._before, self._after = self._tokenizer([before, f"{after}{_OPENING}"], add_special_tokens=False).input_ids
        self._shared: Any = None

    @torch.inference_mode()
    def __call__(self, questions: list[str]) -> list[str]:
        model, tokenizer = self._model, self._tokenizer
        if self._shared is None:
            self._shared = transformers.DynamicCache(config=model.config)
            before = torch.tensor([self._before], device=model.device)
            model.base_model(before, past_key_values=self._shared, use_cache=True)
        cache = copy.deepcopy(self._shared)
        cache.batch_repeat_interleave(len(questions))
        spaced = [f" {question}" for question in questions]
        asked = tokenizer(spaced, add_special_tokens=False, split_special_tokens=True).input_ids
        width, pad = max(map(len, asked)), tokenizer.eos_token_id
        rows = [[*self._before, *[-1] * (width - len(ids)), *ids, *self._after] for ids in asked]
        ids = torch.tensor(rows, device=model.device)
        output = model.generate(
            ids.where(ids >= 0, pad),
            attention_mask=(ids >= 0).long(),
            past_key_values=cache,
            max_new_tokens=_LONGEST_ANSWER,
            do_sample=False,
            pad_token_id=pad,
        )
        return list(tokenizer.batch_decode(output[:, ids.shape[1] :], skip_special_tokens=True))
