"""Whether a reward is better when higher or when lower. That is stated or certain, and never guessed.

A name is certain only if every word of it is known, and those that point anywhere point the same way. So `totalCost`
and `pass_rate` are, and `tokens_correct`, `no_errors` and `toxicity` are not: some tools give a harmless text 1.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..modeling.errors import InputError
from .cases import snake_case

_HIGHER = re.compile(
    r"(reward|score|rating|label|grade|feedback|thumb|vote|upvote|star|point|win|preference|like|pass|success|match)(e?s)?"
    r"|quality|good|right|correct(ness)?|accura(cy|te)|acc|exact|em|f1|precision|recall|auc|mrr|ndcg|passed|solved"
    r"|resolved|close(ness)?|similarity|bleu|rouge|chrf|meteor|comet|bertscore|sari|safe(ty)?|harmless(ness)?"
    r"|(help|faith|truth|use)ful(ness)?|(relev|compli)an(t|ce|cy)|(coher|consist|flu)en(t|ce|cy)|factual(ity)?"
    r"|(grounded|complete|concise|polite)(ness)?|clarity|readability|honest(y)?|valid(ity)?|adherence|satisfaction"
    r"|tone|style|format|grammar|structure|brevity|coverage|creativity|empathy|adequacy|naturalness|engagement"
)
_LOWER = re.compile(
    r"(cost|price|duration|token|error|failure|mistake|dollar|cent)s?|latency|elapsed|runtime|ttft|(milli)?seconds"
    r"|secs|ms|usd|eur|wer|cer|mae|mse|rmse|loss|perplexity"
)
_NEUTRAL = re.compile(
    r"[a-z]?\d*|is|at|of|in|total|overall|final|mean|avg|average|median|rate|count|num|number|percent|pct|norm|value"
    r"|old|new|human|user|expert|oracle|judge|grader|llm|gpt|model|test|task|answer|response|prompt|input|output"
    r"|reasoning|completion|context|strict|loose|level|named|(metric|stat|result|eval)s?|evaluation|outcome|data|metadata"
)
_HARM = re.compile(  # a word that starts so may count something bad
    r"toxic|hallucinat|bias|harm(?!less)|hate|risk|refus|violat|jailbr|attack|leak|pii|spam|penalt|regret|noise|fail"
    r"|wrong|bad|incorrect|inaccura|invalid|unsafe|irrelev|offens|profan|distance|length|time|retr(y|ies)|neg|not?$"
)


def by_its_name(reward: str) -> bool | None:
    """Whether lower is better; None unless the name can mean only one thing."""
    words = _words(reward)
    if words[:1] == ["reward"] and not may_be_a_loss(reward):  # `reward_*` columns are rewards by definition
        return False
    telling = [word for word in words if _is(_HIGHER, word) or not _is(_NEUTRAL, word)]
    if telling and all(_is(_HIGHER, word) for word in telling):
        return False
    return True if telling and all(_is(_LOWER, word) for word in telling) else None


def may_be_a_loss(reward: str) -> bool:
    """Such a name is not taken for a gain just because its tool's scores usually are."""
    return any(_is(_LOWER, word) or _HARM.match(word) for word in _words(reward))


def is_lower_better(reward: str, stated: bool | None, known: Iterable[Collection[float]]) -> bool:
    """`stated` is the word of the user or of the tool that wrote the file. `known` has each system's rewards."""
    if stated is not None:
        return stated
    if (is_lower := by_its_name(reward)) is None:
        raise InputError(f"the name {reward!r} does not say whether higher or lower is better. {_how_to_say(reward)}.")
    if is_lower and (doubt := doubt_of_a_cost(reward, known)):
        raise InputError(f"{doubt}.")
    return is_lower


def doubt_of_a_cost(reward: str, known: Iterable[Collection[float]]) -> str:
    """Empty unless some system's costs look negated. A refund or two among them do not."""
    for own in known:
        if 0 < sum(value < 0 for value in own) >= sum(value > 0 for value in own):
            return f"{reward!r} is named as a cost, but is mostly negative, so it may be negated. {_how_to_say(reward)}"
    return ""


def _how_to_say(reward: str) -> str:
    return f"Pass --maximise {reward!r} or --minimise {reward!r} (in Python, maximise or minimise)"


def _words(reward: str) -> list[str]:
    """lm-evaluation-harness writes a metric's filter after a comma."""
    return snake_case(reward.partition(",")[0]).strip("_").split("_")


def _is(kind: re.Pattern[str], word: str) -> bool:
    """With or without a number at its end, as in `rouge2`."""
    return bool(kind.fullmatch(word) or kind.fullmatch(word.rstrip("0123456789")))


def stated_directions(minimise: Any, maximise: Any, rewards: Sequence[str]) -> dict[str, bool]:
    """From a program's arguments: by reward, whether lower is better."""
    stated: dict[str, bool] = {}
    for argument, names, is_lower in (("minimise", minimise, True), ("maximise", maximise, False)):
        for name in [names] if isinstance(names, str) else names:
            if name not in rewards:
                raise InputError(f"{argument} names {name!r}, and the rewards are {list(rewards)}. See require.")
            if stated.setdefault(name, is_lower) != is_lower:
                raise InputError(f"minimise and maximise both name {name!r}. Keep one.")
    return stated
