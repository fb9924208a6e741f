"""One fixed-size record for a text: all that the features ever need of it."""

import hashlib
import math
import re
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .answers import ANSWER_KINDS, answer_keys
from .encoder import Encoder
from .table import Records

FEATURES_VERSION = 3  # checkpoints and caches record it

SURFACE = (
    "characters", "words", "lines", "list_items", "emphasis", "numbers", "sentence_length", "word_length",
    "code", "symbols", "capitals", "non_ascii", "repeated_words", "repeated_pairs", "compressible",
    "empty", "unfinished", "unbalanced", "starts_lower", "refusal", "hedging", "questions", "debris",
)  # fmt: skip
SETS = ("words", "pairs", "names")
SET_BITS = 2048
FRAGMENT_BITS = {"characters": 4096, "opening": 512, "ending": 512, "shape": 512, "reversed_pairs": SET_BITS}
FRAGMENT = 4  # characters
EDGE = 80  # characters that count as a text's opening, and as its ending
MIDDLE_CUT = 1500  # of a longer text, `characters` holds this many from each end, or its set would fill up
GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: Knuth's multiplicative hash

_CJK = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # scripts without spaces: a character stands for a word
_WORD = re.compile(f"[{_CJK}]|[^\\W{_CJK}]+")
_NAME = re.compile(r"\b(?:[A-Z]\w+|\d+)")
_LIST_ITEM = re.compile(r"^[ \t]{0,8}(?:[-*•・]|\d{1,3}[.)])\s", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?]\s|[。\n]")
_SYMBOL = re.compile(r"[^\w\s]")
_REFUSAL = re.compile(
    r"\bi(?:'m| am) (?:sorry|unable|not able)|\bi (?:can't|cannot|won't|apologi[sz]e|don't know|do not know)|as an ai"
    r"|申し訳|できません|抱歉|无法|tut mir leid|lo siento|no puedo|désolé|je ne peux|извините|не могу"
)
_HEDGE = re.compile(r"\b(?:however|unfortunately|not sure|unclear|perhaps|might|it seems|wait)\b")
_DEBRIS = re.compile(r"</s>|<\||\[/?inst\]|\ufffd|<unk>")
_LETTERS, _DIGITS, _SPACES = re.compile(r"[^\W\d]+(?: [^\W\d]+)*"), re.compile(r"\d+"), re.compile(r"[ \t]+")
_REFUSAL_REACH = 200  # characters from the start
_ZLIB_SLACK = 50  # bytes, added to both sizes, so that zlib's header does not make a short text look incompressible
_PAIR_MULTIPLIER, _MIXER, _WEAK_BITS = 1000003, 2654435761, 20  # of Knuth's multiplicative hash
_ENDINGS = tuple(".!?。\uff01\uff1f\"'`)]}>*」』”\uff09;$")


def record_type(dimensions: int) -> np.dtype[Any]:
    """The layout of a record. `sets` and the fragments are hashed sets, with a bit for each member."""
    return np.dtype(
        [
            ("sets", "<u8", (len(SETS), SET_BITS // 64)),
            ("embedding", "<f4", (dimensions,)),
            ("surface", "<f4", (len(SURFACE),)),
            ("answers", "<u4", (len(ANSWER_KINDS),)),
            ("truncated", "?"),
            *((name, "<u8", (bits // 64,)) for name, bits in FRAGMENT_BITS.items()),
            ("digest", "<u8", ()),
        ],
        align=True,
    )


def describe(texts: Sequence[str], encoder: Encoder, device: str | None = None, carried: Path | None = None) -> Records:
    """Embed and measure texts. Only the embedding stops at the encoder's last token; the rest reads all of a text."""
    records = np.zeros(len(texts), record_type(encoder.dimensions))
    with ThreadPoolExecutor(1) as worker:  # the encoder spends most of its time outside Python's lock
        measuring = worker.submit(_measure, texts, records)
        records["embedding"], records["truncated"] = encoder.embed(texts, device, carried)
        measuring.result()
    return records


def _measure(texts: Sequence[str], records: Records) -> None:
    for record, text in zip(records, texts, strict=True):
        lower, words = lower_case(text), split_words(text)
        hashes = _hashes(words)
        pairs = _pair_hashes(hashes)
        record["sets"] = [_as_bits(members, SET_BITS) for members in (hashes, pairs, _hashes(_NAME.findall(text)))]
        record["surface"] = _surface(text.strip(), lower, hashes.tolist(), pairs.tolist())
        record["answers"] = answer_keys(text, words)
        for name, members in (_fragments(text) | {"reversed_pairs": _pair_hashes(hashes[::-1])}).items():
            record[name] = _as_bits(members, FRAGMENT_BITS[name])
        record["digest"] = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def lower_case(text: str) -> str:
    return text.lower().replace("\u2019", "'")


def split_words(text: str) -> list[str]:
    return _WORD.findall(lower_case(text))


def surface_columns(records: Records) -> dict[str, NDArray[Any]]:
    return dict(zip(SURFACE, np.moveaxis(records["surface"], -1, 0), strict=True))


def _hashes(words: list[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(zlib.crc32, map(str.encode, words)), np.uint64, len(words))


def _pair_hashes(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return ((hashes[:-1] * _PAIR_MULTIPLIER + hashes[1:]) * _MIXER >> _WEAK_BITS).astype(np.uint64, copy=False)


def _fragments(text: str) -> dict[str, NDArray[np.uint64]]:
    bare = _SPACES.sub(" ", text.strip())
    ends = bare[:MIDDLE_CUT] + bare[MIDDLE_CUT:][-MIDDLE_CUT:]
    shape = _DIGITS.sub("0", _LETTERS.sub("a", ends))  # the punctuation of code, JSON or markdown
    parts = {"characters": ends.lower(), "opening": bare[:EDGE], "ending": bare[-EDGE:], "shape": shape}
    return {name: _fragment_hashes(part) for name, part in parts.items()}


def _fragment_hashes(text: str) -> NDArray[np.uint64]:
    """A hash of each run of `FRAGMENT` characters, with marks for the start and the end of the text."""
    codes = np.frombuffer(f"\x02\x02{text}\x03\x03".encode("utf-32-le"), "<u4").astype(np.uint64)
    hashes = np.zeros(len(codes) - FRAGMENT + 1, np.uint64)
    for offset in range(FRAGMENT):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * GOLDEN_MULTIPLIER
    return (hashes >> 40).astype(np.uint64, copy=False)


def _as_bits(members: NDArray[np.uint64], size: int) -> NDArray[np.uint64]:
    bits = np.zeros(size, bool)
    bits[members % size] = True
    return np.packbits(bits).view("<u8")


def _surface(text: str, lower: str, words: list[int], pairs: list[int]) -> list[float]:
    """The values of `SURFACE`. Counts are logarithms, and each is scaled so that a change of 1 is a large one."""
    characters, word_count, raw = max(len(text), 1), max(len(words), 1), text.encode()
    has_open_bracket = any(text.count(opening) > text.count(closing) for opening, closing in ("()", "[]", "{}"))
    measures = {
        "characters": math.log1p(len(raw)),  # in bytes, so that one of a dense script counts for more
        "words": math.log1p(len(words)),
        "lines": math.log1p(text.count("\n")) / 2,
        "list_items": math.log1p(len(_LIST_ITEM.findall(text))) / 2,
        "emphasis": math.log1p(text.count("**") / 2 + text.count("\n#")) / 2,  # bold spans and headings
        "numbers": math.log1p(sum(map(text.count, "0123456789"))) / 2,
        "sentence_length": math.log1p(word_count / (1 + len(_SENTENCE_END.findall(text)))),
        "word_length": 2 * math.log1p(characters / word_count),
        "code": "```" in text,
        "symbols": 3 * math.sqrt(len(_SYMBOL.findall(text)) / characters),
        "capitals": 3 * math.sqrt(sum(map(str.isupper, text)) / characters),
        "non_ascii": 2 * (1 - len(text.encode("ascii", "ignore")) / characters) * bool(text),
        "repeated_words": 3 * (len(words) - len(set(words))) / word_count,
        "repeated_pairs": 3 * (len(pairs) - len(set(pairs))) / word_count,
        "compressible": math.log((len(raw) + _ZLIB_SLACK) / (len(zlib.compress(raw, 1)) + _ZLIB_SLACK)),
        "empty": not text,
        "unfinished": not text.endswith(_ENDINGS),
        "unbalanced": text.count("```") % 2 == 1 or has_open_bracket,
        "starts_lower": text[:1].islower(),
        "refusal": bool(_REFUSAL.search(lower[:_REFUSAL_REACH])),
        "hedging": math.log1p(len(_HEDGE.findall(lower))) / 2,
        "questions": math.log1p(text.count("?") + text.count("\uff1f")) / 2,
        "debris": bool(_DEBRIS.search(lower)),  # a model's control tokens, or broken characters
    }
    return [measures[name] for name in SURFACE]
