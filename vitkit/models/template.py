"""A chat through the model's own template, and where in that text the last answer stands."""

import re
from typing import Any, NamedTuple

from jinja2 import TemplateError

from vitkit.models.chat import Chat, Exchange, Message
from vitkit.models.vocabulary import Vocabulary, shared_length
from vitkit.runtime.errors import VitkitError

_SYSTEM, _QUESTION, _ANSWER = "Sxsx", "Qxqx", "Axax"
_ONE_TURN = Chat("", 0, [Exchange(_QUESTION, _ANSWER, 0)])
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)
_MARKS_A_THOUGHT = re.compile("think|channel", re.IGNORECASE)


class Rendered(NamedTuple):
    text: str
    """It ends with the last answer's end-of-turn token."""
    answer: int
    """Where the model starts to write."""


class ChatTemplate:
    """What is particular to a template is learnt by giving it a few made-up chats."""

    def __init__(self, processor: Any, vocabulary: Vocabulary, stops: list[str], append_eos: bool) -> None:
        """`stops` are the tokens at which the model stops generating."""
        if not getattr(processor, "chat_template", None):
            raise VitkitError("the processor has no chat template; use the model's instruction-tuned version")
        self.processor, self.vocabulary = processor, vocabulary
        source = str(processor.chat_template)
        self._takes_thoughts_apart = "reasoning_content" in source and "<think>" in source
        self._appended, self._keeps_system = "", True

        self.opening, whole = self.apply(_ONE_TURN.unanswered()), self.apply(_ONE_TURN)
        twice = self.apply(Chat("", 0, [*_ONE_TURN.exchanges] * 2))
        if twice.count(_QUESTION) != 2 or twice.count(_ANSWER) != 2:
            raise VitkitError("the chat template drops part of the conversation")
        self.end_of_turn, following = self._mark_after_answer(whole), self._mark_after_answer(twice)
        self._last_closer = ""
        if not self.end_of_turn and following in stops:  # GLM ends an answer by opening the user's turn
            self.end_of_turn = self._last_closer = following
        elif not self.end_of_turn and append_eos:
            self.end_of_turn = self._appended = processor.tokenizer.eos_token or ""

        # A prompt may close an empty thought that the finished turn lacks, as Gemma 4's does.
        agreed = shared_length(self.opening, whole)
        is_closed = whole.startswith(_ANSWER, agreed) and len(vocabulary.marks_in(self.opening[agreed:])) == 2
        self._empty_thought = self.opening[agreed:] if is_closed else ""
        try:
            self._keeps_system = _SYSTEM in self.apply(_ONE_TURN._replace(system=_SYSTEM))
        except VitkitError:
            self._keeps_system = False

        written = vocabulary.marks_in(source + twice)
        roles = [mark for mark in written if vocabulary.added[vocabulary.marks[mark]].special]
        vocabulary.reserve(mark for mark in (*roles, self.end_of_turn) if mark and not _MARKS_A_THOUGHT.search(mark))

    def _mark_after_answer(self, text: str) -> str:
        after = text.partition(_ANSWER)[2].lstrip()
        return next((mark for mark in self.vocabulary.marks_in(after)[:1] if after.startswith(mark)), "")

    def apply(self, chat: Chat) -> str:
        """With the generation prompt, if the last question has no answer."""
        if chat.system and not self._keeps_system:
            raise VitkitError("the chat template has no place for a system prompt")
        messages = [self._prepared(message) for message in chat.messages()]
        prompting = chat.exchanges[-1].answer is None
        try:
            return str(self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompting))
        except (TemplateError, TypeError, ValueError) as error:
            raise VitkitError(f"the chat template refuses the conversation: {error}") from None

    def _prepared(self, message: Message) -> Message:
        for part in message["content"]:
            if "text" in part:
                part["text"] = self.vocabulary.escape(part["text"])
        if message["role"] == "assistant":
            [part] = message["content"]
            part["text"] += self._appended
            # Left in the text, it would follow the empty thought that some templates write.
            if self._takes_thoughts_apart and (thought := _THOUGHT.match(part["text"])):
                message["reasoning_content"], part["text"] = thought[1].strip("\n"), part["text"][thought.end() :]
        return message

    def last_answer(self, prompt: str, whole: str) -> Rendered:
        """From a chat's text without its last answer, and with it."""
        if empty := self._empty_thought:
            start = len(prompt) - len(empty)
            if prompt.endswith(empty) and not whole.startswith(self.vocabulary.marks_in(empty)[0], start):
                whole = prompt + whole[start:]  # the context that the answer has when the model is served
        start = shared_length(prompt, whole)
        if self._last_closer or not self.end_of_turn:
            return Rendered((whole + self._last_closer).rstrip(), start)
        end = whole.rfind(self.end_of_turn, start)
        if end < 0:
            raise VitkitError(f"the chat template does not close an answer with {self.end_of_turn}, as it does others")
        return Rendered(whole[: end + len(self.end_of_turn)], start)

    def image_placeholder(self) -> str:
        """What the template writes for an image, and the processor then expands."""
        plain, illustrated = self.apply(_ONE_TURN), self.apply(_ONE_TURN._replace(root_images=1))
        start = shared_length(plain, illustrated)
        end = len(illustrated) - shared_length(plain[start:][::-1], illustrated[start:][::-1])
        added, named = illustrated[start:end].strip(), str(getattr(self.processor, "image_token", None))
        if named not in illustrated and not added:
            raise VitkitError("the chat template has no place for an image")
        marks = self.vocabulary.marks_in(added)
        if marks[1:-1] == [named] and "".join(marks) in added:  # a processor may insist on the two around its own
            return "".join(marks)
        return named if named in illustrated else added
