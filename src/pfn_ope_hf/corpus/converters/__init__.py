"""Each public pool's converter: a function from its pinned files to its rows."""

from collections.abc import Callable, Iterable

from ..rows import Row
from . import bfcl, chat, mapcoder, questions, ratings, seeda, translation, zeroeval
from .source import Source

CONVERTERS: dict[str, Callable[[Source], Iterable[Row]]] = {
    "arena_bench": chat.arena_bench,
    "bfcl_other": bfcl.bfcl,
    "bfcl_simple": bfcl.bfcl,
    "cje_arena": chat.cje_arena,
    "elyza": chat.shaberi,
    "evouna_nq": questions.evouna,
    "gsm8k_openai": questions.gsm8k,
    "humaneval": mapcoder.humaneval,
    "mbpp": mapcoder.mbpp,
    "mqm_ted_ende": translation.mqm,
    "mqm_ted_zhen": translation.mqm,
    "newsroom": ratings.newsroom,
    "seeda": seeda.seeda,
    "shaberi": chat.shaberi,
    "simpeval": ratings.simpeval,
    "summeval": ratings.summeval,
    "topical_chat": ratings.topical_chat,
    "webnlg": ratings.webnlg,
    "wildbench": chat.wildbench,
    "wmt24_encs": translation.wmt24_czech,
    "zeroeval_crux": zeroeval.program_outputs,
    "zeroeval_gsm": zeroeval.maths,
    "zeroeval_math": zeroeval.maths,
}
