"""One ordering as it is being answered: what every back end puts to its model."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from vitkit.evaluation.orderings import PADDING_ANSWER, Gate, Ordering
from vitkit.evaluation.questions import Question
from vitkit.models.chat import Exchange

CAPTION_QUESTION = Question("caption", "Describe this image in detail")
DECODERS = ("greedy", "geass", "vcd", "caption")
USES_CAPTIONS = ("geass", "caption")


@dataclass(frozen=True, kw_only=True)
class Decoding:
    rule: str = "greedy"
    gold_history: bool = False
    max_new_tokens: int = 32
    caption_tokens: int = 128


@dataclass
class Dialogue:
    ordering: Ordering
    gold_history: bool = False
    caption: str = ""
    answers: list[str] = field(default_factory=list)
    gates: list[list[Gate]] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return len(self.answers) == len(self.ordering.questions)

    def prompt(self, *, with_caption: bool) -> tuple[list[Exchange], list[str]]:
        """The history and the next question, and their images in order. A caption stands after the root's images."""
        asked = self.ordering.questions[: len(self.answers) + 1]
        history: list[str | None] = [*self.answers, None]
        if self.gold_history:
            history[:-1] = [question.references[0] if question.id else PADDING_ANSWER for question in asked[:-1]]
        exchanges = [Exchange(q.text, answer, len(q.images)) for q, answer in zip(asked, history, strict=True)]
        if with_caption and self.caption:
            exchanges[0] = exchanges[0]._replace(question=f"Caption: {self.caption}\n{asked[0].text}")
        return exchanges, [*self.ordering.images, *(image for question in asked for image in question.images)]

    def result(self) -> Ordering:
        return replace(self.ordering, answers=self.answers, caption=self.caption, gates=self.gates)


def image_key(ordering: Ordering) -> tuple[str, ...]:
    return ordering.image_root, *ordering.images


def caption_dialogues(orderings: list[Ordering], known: dict[tuple[str, ...], str]) -> list[Dialogue]:
    """One for each image that has no caption yet."""
    wanted = {image_key(ordering): ordering for ordering in orderings if ordering.images}
    return [
        Dialogue(replace(one, system="", questions=[CAPTION_QUESTION]))
        for key, one in wanted.items()
        if key not in known
    ]


def as_caption(answer: str) -> str:
    return answer.replace("<image>", "image")  # it must not pass for one of a question's placeholders
