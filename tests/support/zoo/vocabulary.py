"""Small tokenizers, trained in memory."""

import transformers as hf
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = [
    "User: What colour is the shape?\n\nAssistant: It is red. 2 user model assistant system\n\n\n",
    "You are a helpful assistant. Describe the image and answer the question with reasoning.",
] * 3


def byte_level(special):
    backend = Tokenizer(models.BPE())
    # Qwen's rule for splitting words, which AutoTokenizer imposes on some types whatever was saved.
    backend.pre_tokenizer = hf.Qwen2Tokenizer().backend_tokenizer.pre_tokenizer
    backend.decoder = decoders.ByteLevel()
    return _trained(backend, special, pre_tokenizers.ByteLevel.alphabet(), merges=110)


def sentencepiece_like(special):
    """Spaces become word-start marks, and the text's start gets one."""
    backend = Tokenizer(models.BPE(byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace(prepend_scheme="first")
    return _trained(backend, special, [*map(chr, range(32, 127)), "\n"], merges=80)


def _trained(backend, special, alphabet, merges):
    size = len(special) + len(alphabet) + merges
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(CORPUS, trainer)
    return backend


def tokenizer(eos, special="", *, added="", bos=None, add_bos=True, kind=byte_level, **named):
    """`special` and `added` are tokens between spaces; `special` may also be a list. Decoding keeps `added` ones.

    `named` tokens, such as `image_token`, are special and become attributes of the tokenizer.
    """
    special = special.split() if isinstance(special, str) else special
    tokens = ["<pad>", eos, *([bos] if bos else []), *special, *named.values(), "<unused>"]
    backend = kind(list(dict.fromkeys(tokens)))
    backend.add_tokens([AddedToken(token, normalized=False) for token in added.split()])
    if bos and add_bos:
        first = [(bos, backend.token_to_id(bos))]
        backend.post_processor = processors.TemplateProcessing([bos, "$A"], special_tokens=first)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token=eos, bos_token=bos, extra_special_tokens=named
    )
