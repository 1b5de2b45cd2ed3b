"""Rows of one question and one answer, as VQA datasets have them, with or without options."""

from collections import Counter
from string import ascii_uppercase as LETTERS
from typing import Any

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects.base import Fields, Read
from vitkit.formats.values import Record, as_list, as_text
from vitkit.runtime.faults import Fault, Kind, Remarks

_QUESTIONS = ("question", "query", "prompt", "instruction", "problem", "user", "human", "input", "text")
_ANSWERS = (
    *("answer", "response", "output", "completion", "assistant", "multiple_choice_answer", "gt_answer", "answers"),
    *("solution", "label"),
)


def bind(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    question, answer = fields.claim("question", *_QUESTIONS), fields.claim("answer", *_ANSWERS)
    if answer is None and (fields.needs_answer or question is None):
        return None
    context = fields.claim("context", "hint", "context")
    listed = fields.claim("options", "choices", "options")
    lettered = [key for letter in LETTERS[:8] if letter in fields.unclaimed and (key := fields.claim("option", letter))]
    zero_is_no = answer == "gt_answer" and "gt_answer_details" in fields.unclaimed  # HallusionBench

    def read(record: Record, draft: Draft, remarks: Remarks) -> None:
        if question is None:
            raise Fault(Kind.EMPTY_QUESTION)
        asked, given = as_text(record[question], question), record[answer] if answer else None
        if answer and isinstance(given, list):
            draft.unknown[answer] = given
            given = _commonest(given, remarks)
        if context and asked and (hint := as_text(record[context], context).strip()):
            asked = f"{hint}\n{asked}"
        if listed or lettered:
            values = as_list(record[listed], listed) if listed else [record[key] for key in lettered]
            options = [as_text(value, "an option") for value in values]
            if len(options) > len(LETTERS):
                raise Fault(Kind.WRONG_TYPE, f"{len(options)} options are more than there are letters")
            labels = LETTERS if listed else lettered
            asked += "".join(f"\n{label}. {option}" for label, option in zip(labels, options, strict=False) if option)
            given = _option_letter(given, options) if options else given
        elif zero_is_no:
            given = {"0": "No", "1": "Yes"}.get(as_text(given, "the answer"), given)
        draft.texts += asked, as_text(given, "the answer")

    return read, {}


def _commonest(answers: list[Any], remarks: Remarks) -> str:
    votes = Counter(as_text(vote.get("answer") if isinstance(vote, dict) else vote, "an answer") for vote in answers)
    if len(votes) > 1:
        remarks.append((Kind.SEVERAL_ANSWERS, ", ".join(votes)))
    return votes.most_common(1)[0][0] if votes else ""


def _option_letter(answer: object, options: list[str]) -> object:
    """An index from 0 becomes its letter. A letter, or an option's own text, stays."""
    text = as_text(answer, "the answer")
    if not (text.isascii() and text.isdigit() and len(text) < 9):
        return answer
    index = int(text)
    is_index, is_option = index < len(options), text in options
    if is_index and (isinstance(answer, int) or not is_option or options[index] == text):
        return LETTERS[index]
    if is_option and not is_index:
        return answer
    raise Fault(Kind.AMBIGUOUS_ANSWER, f"{text} among {', '.join(options)}")
