"""Finding a job by the words that someone types."""

import json
import re
import unicodedata
from collections.abc import Sequence

from xpool.schema.request import OPTIONS

# Or "wind" would find every job that has a window.
_INPUT_NAMES = re.compile(rf'"(?:process|inputs|{"|".join(OPTIONS)})":')
_IDS = re.compile(r"(?:upload:|job:)?(?:[0-9a-f]{8}-)?[0-9a-f]{32}")
# Shorter words occur in IDs by chance.
_LEAST_OF_AN_ID = 8
_ACCENTS_AND_INVISIBLES = re.compile("[\u0300-\u036f\u200b-\u200f\ufeff]")
_AROUND_A_WORD = "\"',;\u2018\u2019\u201c\u201d"


def words_in(query: str) -> list[str]:
    """As JSON spells them, so that no stored job has to be parsed."""
    words = (one.strip(_AROUND_A_WORD) for one in _folded(query).split())
    return [json.dumps(one, ensure_ascii=False)[1:-1] for one in words if one]


def has_words(text: str, words: Sequence[str]) -> bool:
    """Whether each is part of a job's text: its ID, and its request and uploads' names as JSON."""
    # The web page calls that process a gradient.
    text = text.replace('"process":"backward"', '"backward gradient"')
    values = _folded(_INPUT_NAMES.sub("", text))
    return all(
        one in values and (len(one) >= _LEAST_OF_AN_ID or one in _IDS.sub("", values))
        for one in words
    )


def _folded(text: str) -> str:
    return _ACCENTS_AND_INVISIBLES.sub("", unicodedata.normalize("NFKD", text).casefold())
