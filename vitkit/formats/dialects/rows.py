"""What the dialects with one question a row share: history, options, several answers, and flags."""

from collections import Counter
from string import ascii_uppercase
from typing import Any

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects.base import FOLLOW_UP_KEY, Fields, is_set
from vitkit.formats.dialects.chat import LOSS_FLAGS, is_off, read_chat
from vitkit.formats.dialects.pairs import read_pairs
from vitkit.formats.values import Record, as_list, as_text
from vitkit.runtime.errors import DataError
from vitkit.runtime.faults import Fault, Kind, Remarks


class RowReader:
    """`asking` are the keys whose texts make up the question, in order."""

    def __init__(self, fields: Fields, asking: list[str | None], answer: str | None) -> None:
        self.asking, self.answer = [key for key in asking if key], answer
        self.history = fields.claim("history", "history")
        self.listed = fields.claim("options", "choices", "options")
        spellings = {letter: (letter, f"option_{letter}", f"choice_{letter}") for letter in "ABCDEFGH"}
        has_columns = fields.find("", *spellings["A"]) and fields.find("", *spellings["B"])
        self.lettered = {
            letter: key for letter in spellings if has_columns and (key := fields.claim("", *spellings[letter]))
        }
        self.flags = [key for key in (FOLLOW_UP_KEY, *LOSS_FLAGS) if key in fields.unclaimed]
        self.zero_is_no = answer == "gt_answer" and "gt_answer_details" in fields.unclaimed  # HallusionBench

    def __call__(self, record: Record, draft: Draft, remarks: Remarks) -> None:
        given = record[self.answer] if self.answer else None
        if self.asking and isinstance(prompt := record[self.asking[0]], list) and isinstance(given, list):
            return self._read_prompt_and_completion(prompt, given, draft, remarks)
        if self.history:
            read_pairs(as_list(record[self.history], self.history), draft)
        asked = "\n".join([text for key in self.asking if (text := as_text(record[key], key)).strip()])
        if self.answer and (isinstance(given, list) or (self.answer == "answers" and str(given).startswith("["))):
            draft.unknown[self.answer] = votes = as_list(given, self.answer)
            given = _commonest(votes, remarks)
        if asked and (options := self._options(record)):
            asked += "".join(f"\n{letter}. {option}" for letter, option in options.items() if option)
            given = _option_letter(given, list(options.values()), by_index=bool(self.listed))
        elif self.zero_is_no:
            given = {"0": "No", "1": "Yes"}.get(as_text(given, "the answer"), given)
        for key in self.flags:
            if key == FOLLOW_UP_KEY and is_set(record[key]):
                draft.mark(len(draft.texts) // 2, pinned="source")
            elif key != FOLLOW_UP_KEY and is_off(record[key]):
                draft.mark(len(draft.texts) // 2, loss=False)
        draft.texts += asked, as_text(given, "the answer")
        return None

    def _read_prompt_and_completion(self, prompt: list[Any], given: list[Any], draft: Draft, remarks: Remarks) -> None:
        """TRL's conversational form, in which only the completion is trained."""
        draft.spelling = {"dialect": "messages"}
        read_chat("messages", "messages", {"messages": prompt + given}, draft, remarks)
        for turn in range((len(draft.texts) - len(given)) // 2):
            draft.mark(turn, loss=False)

    def _options(self, record: Record) -> dict[str, str]:
        if not self.listed:
            return {letter: as_text(record[key], key) for letter, key in self.lettered.items()}
        options = as_list(record[self.listed], self.listed)
        if len(options) > len(ascii_uppercase):
            raise Fault(Kind.WRONG_TYPE, f"{len(options)} options are more than there are letters")
        return {letter: as_text(option, "an option") for letter, option in zip(ascii_uppercase, options, strict=False)}


def _commonest(answers: list[Any], remarks: Remarks) -> str:
    votes = Counter(as_text(vote.get("answer") if isinstance(vote, dict) else vote, "an answer") for vote in answers)
    if len(votes) > 1:
        remarks.append((Kind.SEVERAL_ANSWERS, ", ".join(votes)))
    return votes.most_common(1)[0][0] if votes else ""


def _option_letter(answer: object, options: list[str], *, by_index: bool) -> object:
    """An index from 0 into a list becomes its letter. A letter, or an option's own text, stays."""
    text = as_text(answer, "the answer")
    digits = text.removesuffix(".0")  # pandas, once a column has a gap
    if not (digits.isascii() and digits.isdigit() and len(digits) < 9) or not any(options):
        return answer
    index = int(digits)
    is_index, is_option = by_index and index < len(options), text in options
    if is_index and (not isinstance(answer, str) or not is_option or options[index] == text):
        return ascii_uppercase[index]
    if is_option and not is_index:
        return answer
    if by_index and index == len(options):  # rejecting this row alone would leave the others one option out
        raise DataError(
            f"the answer is {index}, of {index} options, so the file seems to count from 1; "
            "give each answer's letter, or its index from 0"
        )
    raise Fault(Kind.AMBIGUOUS_ANSWER, f"{text} among {', '.join(options)}")
