"""What version 2 of the features adds to a text's record: hashed sets of its fragments, and a digest of all of it."""

import hashlib
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

GRAM = 4  # characters in a fragment
EDGE = 80  # characters that count as a text's opening, and as its ending
MIDDLE_CUT = 1500  # of a longer text, `characters` holds this many from each end, or its set would fill up
SET_SIZES = {"characters": 4096, "opening": 512, "ending": 512, "shape": 512, "reversed_pairs": 2048}  # in bits
FIELDS = [*((name, "<u8", (bits // 64,)) for name, bits in SET_SIZES.items()), ("digest", "<u8", ())]

_LETTERS, _DIGITS, _SPACES = re.compile(r"[^\W\d]+(?: [^\W\d]+)*"), re.compile(r"\d+"), re.compile(r"[ \t]+")
GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: Knuth's multiplicative hash


def add_fragments(record: Any, text: str, reversed_pairs: NDArray[np.uint64]) -> None:
    """Fill the fields of one record. `reversed_pairs` are the hashes of its word pairs, each read backwards."""
    bare = _SPACES.sub(" ", text.strip())
    ends = bare[:MIDDLE_CUT] + bare[MIDDLE_CUT:][-MIDDLE_CUT:]
    members = {
        "characters": _gram_hashes(ends.lower()),
        "opening": _gram_hashes(bare[:EDGE]),
        "ending": _gram_hashes(bare[-EDGE:]),
        "shape": _gram_hashes(_DIGITS.sub("0", _LETTERS.sub("a", ends))),  # the punctuation of code, JSON or markdown
        "reversed_pairs": reversed_pairs,
    }
    for name, hashes in members.items():
        bits = np.zeros(SET_SIZES[name], bool)
        bits[hashes % SET_SIZES[name]] = True
        record[name] = np.packbits(bits).view("<u8")
    record["digest"] = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _gram_hashes(text: str) -> NDArray[np.uint64]:
    """A hash of each run of `GRAM` characters, with marks for the start and the end of the text."""
    codes = np.frombuffer(f"\x02\x02{text}\x03\x03".encode("utf-32-le"), "<u4").astype(np.uint64)
    hashes = np.zeros(len(codes) - GRAM + 1, np.uint64)
    for offset in range(GRAM):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * GOLDEN_MULTIPLIER
    return (hashes >> 40).astype(np.uint64, copy=False)
