"""Warnings in plain words: about the rows themselves, and about observations that are unlike the prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..modeling.configuration_pfn_ope import PFNOPEConfig
from ..modeling.faults import FAULTS, find_faults
from ..modeling.observation import Floats, Observation
from ..modeling.pair_likeness import alignment, identical
from ..table.rows import Rows
from ..modeling.support import DOUBTS, LENGTH_FACTOR, SIGNS_OF_DAMAGE, fault_shares
from ..modeling.texts import SURFACE, Records, surface_columns
from ..modeling.widening import MOSTLY_TIED

LABEL_ADVICE = "Have some of its responses scored: see `pfn-ope decide`."
OUTLIER_FACTOR = 20  # times the range of the other rewards
LABEL_BIAS_Z = 3.3
SCORER_CHANGE_Z = 2.5
BROKEN_SHARE = 0.1
FEWEST_TO_COMPARE = 16  # prompts
LESS_RELEVANT = 0.7  # of the logs' alignment with the prompts; 4% of the training pools' pairs fall under it
UNRELATED = 0.1  # a mean alignment under this
SAME_SYSTEM = 0.98  # of a past system's responses are the candidate's
MOSTLY_CUT = 0.5  # of the responses; a few long ones change no answer
CHARACTERS = SURFACE.index("characters")


@dataclass(frozen=True)
class Terms:
    """How a warning points to a row and quotes a reward, so that the user finds both as they wrote them."""

    place: Callable[[int], str] = "row {}".format
    sign: float = 1.0  # -1 where the rewards were negated for the model

    def quote(self, reward: float) -> str:
        return f"{self.sign * reward:zg}"


def diagnose(
    rows: Rows, observation: Observation, doubts: Floats | None, config: PFNOPEConfig, terms: Terms
) -> list[str]:
    """`doubts` are those that a model of generation 2 found; generation 1 has none, and is checked here."""
    return [
        *_about_rows(rows, observation, config, terms),
        *_about_rewards(rows, observation, terms),
        *_about_history(rows, terms),
        *_about_texts(observation),
        *_about_labels(rows, observation),
        *(unlike_prior(observation) if doubts is None else _unsupported(observation, doubts)),
    ]


def response_profile(o: Observation) -> dict[str, tuple[float, float]]:
    """Means over the logged and over the target responses of what a person would notice first."""

    def measures(records: Records) -> dict[str, Floats]:
        column = surface_columns(records)
        return {
            "words": np.expm1(column["words"]),
            "lines": np.expm1(2 * column["lines"]) + 1,
            "list items": np.expm1(2 * column["list_items"]),
            "share with code": column["code"],
            "share of refusals": column["refusal"],
            "share empty": column["empty"],
            "share ending mid-sentence": column["unfinished"],
            "share of word pairs repeated": column["repeated_pairs"] / 3,
        }

    logged, target, share = measures(o.logged), measures(o.target), o.share
    return {name: (float(share @ logged[name]), float(share @ target[name])) for name in logged}


def unlike_prior(o: Observation) -> Iterator[str]:
    """For generation 1: shifts between the two sides that real pairs of systems seldom show."""
    change = np.median(o.target["surface"] - o.logged["surface"], axis=0)
    if abs(change[CHARACTERS]) > np.log(5):
        yield (
            f"unusual_length: the candidate's responses are typically over 5 times "
            f"{'longer' if change[CHARACTERS] > 0 else 'shorter'} than the logged ones, so the logs say little about "
            f"how they would score. {LABEL_ADVICE}"
        )
    if abs(change[SURFACE.index("non_ascii")]) > 0.6:
        yield f"other_language: the candidate seems to answer in another script than the logs. {LABEL_ADVICE}"
    share = o.share
    logged, target = share @ find_faults(o)
    fault = (target - logged).argmax()
    if target[fault] - logged[fault] >= BROKEN_SHARE:
        yield (
            f"broken_responses: {target[fault]:.0%} of the candidate's responses seem to be {FAULTS[fault]}, and "
            "are taken to score badly. Read a few, and add labels if your scorer would reward them."
        )
    if len(np.unique(o.groups)) < FEWEST_TO_COMPARE:
        return
    if share @ alignment(o.logged, o.target, share) < UNRELATED:
        yield (
            "unrelated_responses: the candidate's responses are hardly more like the logged response to the same "
            "prompt than like any other. Check that the rows are matched, and that the candidate is not broken."
        )
        return
    logged, target = (share @ alignment(side, o.prompts, share) for side in (o.logged, o.target))
    if logged > 1.5 * UNRELATED and target < LESS_RELEVANT * logged:
        yield (
            "less_relevant: the candidate's responses follow their prompts far less closely than the logged ones do. "
            f"They may be terse, or much worse than the estimate says. {LABEL_ADVICE}"
        )


def _unsupported(o: Observation, doubts: Floats) -> Iterator[str]:
    """Ways in which the candidate is unlike anything scored. The model has allowed for each."""
    figures = dict(zip(DOUBTS, doubts, strict=True))
    figures["less_relevant"] *= not figures["unrelated_responses"]  # which says more
    faults = fault_shares(o.logged, o.target, o.weights)
    reasons = {
        "broken_responses": f"{max(faults.values()):.0%} of the candidate's responses seem to be "
        f"{max(faults, key=faults.__getitem__)}, and are taken to score badly",
        "unrelated_responses": "the candidate's responses are hardly more like the scored responses to the same prompt "
        "than like any other, so the rows may be mismatched",
        "scrambled_words": "the candidate's responses share words with the scored ones, but not their order",
        "echoed_prompts": f"{figures['echoed_prompts']:.0%} of the candidate's responses repeat their prompt",
        "stock_text": "the candidate's responses are scored ones with the same text added to each, and no scored "
        "response shows what that text is worth",
        "other_answers": f"on {figures['other_answers']:.0%} of the prompts where a scored response passed, the "
        "candidate's answer is another number",
        "unusual_length": f"the candidate's responses are typically over {LENGTH_FACTOR} times "
        f"{'longer' if figures['unusual_length'] > 1 else 'shorter'} than those of any scored system",
        "other_language": "the candidate seems to answer in another script than any scored system",
        "less_relevant": "the candidate's responses follow their prompts far less closely than any scored system's",
    }
    for code in filter(figures.get, DOUBTS):
        effect = "Only labels can show it to be better" if code in SIGNS_OF_DAMAGE else "The interval has been widened"
        yield f"{code}: {reasons[code]}. {effect}. Read a few responses. {LABEL_ADVICE}"


def _about_history(rows: Rows, terms: Terms) -> Iterator[str]:
    def span(rewards: Floats) -> str:
        ends = sorted([np.nanmin(rewards), np.nanmax(rewards)], key=lambda reward: terms.sign * reward)
        return " to ".join(map(terms.quote, ends))

    for unused in rows.unused_history:
        name = unused.system.name
        if unused.repeats:
            yield f"history_repeated: the past system {name!r} is a copy of {unused.repeats}, and is counted once."
        else:
            yield (
                f"history_on_another_scale: the past system {name!r} has rewards from {span(unused.system.rewards)} "
                f"and the log from {span(rows.rewards)}, so it is left out. Convert it to the log's scale or, if one "
                "scorer gave both, state the reward's range."
            )
    for past in rows.history:
        scored = [row for row in rows.used if not np.isnan(past.rewards[row])]
        same = [row for row in scored if past.responses[row] == rows.target[row]]
        if len(same) >= SAME_SYSTEM * len(scored) and any(rows.target[row] != rows.logged[row] for row in same):
            yield (
                f"candidate_in_history: the candidate gives the responses of the past system {past.name!r} on "
                f"{len(same):,} of {len(rows.used):,} rows. There the answer is that system's rewards, and no "
                "prediction. To test the estimator on it, take it out of the history."
            )


def _about_rows(rows: Rows, o: Observation, config: PFNOPEConfig, terms: Terms) -> Iterator[str]:
    if (unscored := np.isnan(rows.rewards)).any():
        left_out = len(unscored) - len(rows.used)
        yield (
            f"missing_rewards: {unscored.sum()} of {len(unscored)} rows have no logged reward (the first is "
            f"{terms.place(int(unscored.argmax()))}); {left_out} were left out, and {unscored.sum() - left_out} kept "
            "for a label, a signal or the history. The answer is biased unless rewards are missing at random."
        )
    if unread := len(o.unread.weights):
        yield (
            f"texts_sampled: the network read a sample of {len(o.weights):,} rows, past which more text adds nothing. "
            f"The other {unread:,} count through their rewards, their labels and whether the response changed."
        )
    if repeats := len(rows.used) - len({(rows.units[row], rows.logged[row], rows.target[row]) for row in rows.used}):
        yield f"repeated_rows: {repeats} rows repeat another row. They add no evidence: the interval counts prompts."
    if (units := round(o.scored_weights.sum())) < config.min_rows:
        yield (
            f"few_rows: only {units} prompts have a logged reward, and the model was trained on {config.min_rows} or "
            "more. The interval has been widened, and is still a rough one. Add rows."
        )


def _about_rewards(rows: Rows, o: Observation, terms: Terms) -> Iterator[str]:
    scored_elsewhere = any(np.nanmax(abs(past.rewards - o.logged_mean)) > 0 for past in rows.history)
    if o.is_flat and not scored_elsewhere:
        yield (
            f"constant_rewards: every logged reward is {terms.quote(o.logged_mean)}, or very nearly, so the logs say "
            f"nothing about what is better. {LABEL_ADVICE}"
        )
        return
    if o.tied_share >= MOSTLY_TIED and not scored_elsewhere:
        yield (
            f"nearly_constant_rewards: {o.tied_share:.0%} of the logged rewards are the same, so the logs say "
            f"little about what is better. {LABEL_ADVICE}"
        )
    scored = o.rewards[~np.isnan(o.rewards)]
    if len(scored) <= 4:
        return
    centre = np.median(scored)
    farthest_first = np.sort(np.abs(scored - centre))[::-1]
    # The farthest logged rewards are the suspects, so they do not count towards the range of the others.
    for name, column, suspects in (("reward", rows.rewards, 1 + len(scored) // 200), ("label", rows.labels, 0)):
        distances = np.nan_to_num(np.abs(column - centre))
        row = int(distances.argmax())
        if 0 < OUTLIER_FACTOR * farthest_first[suspects] < distances[row]:
            yield (
                f"outlier_reward: the {name} {terms.quote(column[row])} in {terms.place(row)} lies far from all "
                "others, and rules the answer. Correct it or remove it if it is a mistake."
            )


def _about_texts(o: Observation) -> Iterator[str]:
    empty = [int(side["surface"][:, SURFACE.index("empty")].sum()) for side in (o.logged, o.target)]
    if any(empty):
        yield (
            f"empty_responses: {empty[0]} logged and {empty[1]} candidate responses are empty. They count as real "
            "answers: remove those that are failed calls."
        )
    if (cut := max(side["truncated"].mean() for side in (o.logged, o.target))) >= MOSTLY_CUT:
        yield (
            f"truncated_texts: {cut:.0%} of one side's responses run past the encoder's last token. Their length, "
            "wording and final answer are read in full, but their meaning only from the start."
        )


def _about_labels(rows: Rows, o: Observation) -> Iterator[str]:
    repeated = [row for row in rows.used if rows.is_unchanged(row)]
    changes = (changes := rows.labels[repeated] - rows.rewards[repeated])[~np.isnan(changes)]
    if (
        len(changes) > 1
        and abs(changes.mean()) > SCORER_CHANGE_Z * changes.std(ddof=1) / np.sqrt(len(changes)) + 1e-9 * o.scale
    ):
        yield (
            f"labels_disagree: on {len(changes):,} responses that the log has too, the labels differ from the logged "
            "rewards in one direction. If the scorer has changed, the difference measures that change: score some of "
            "the log again, and give the old scores as a signal."
        )
    if rows.label_chances is not None:  # they were drawn by us, and not evenly
        return
    changed = ~identical(o.logged, o.target)
    known = ~np.isnan(o.labels)
    # Labels of unchanged responses are not needed, so a draw may pass those over.
    among = changed if (known & ~changed).sum() == 0 else np.ones_like(changed)
    traits = {
        "logged reward": np.nan_to_num(o.rewards, nan=o.logged_mean),
        "candidate response length": o.target["surface"][:, CHARACTERS],
        "logged response length": o.logged["surface"][:, CHARACTERS],
        "prompt length": o.prompts["surface"][:, CHARACTERS],
        "whether the response changed": identical(o.logged, o.target).astype(float),
    }
    is_sample = 0 < known.sum() < among.sum()
    if is_sample and (odd := [name for name in traits if _is_biased(traits[name][among], known[among])]):
        yield (
            f"labels_not_random: the labelled rows differ from the rest in {odd[0]}. Labels must be a random sample, "
            "or the answer is biased: draw one with `pfn-ope plan`."
        )


def _is_biased(trait: Floats, known: NDArray[np.bool_]) -> bool:
    """A rank-sum test of the labelled rows against the rest. Importing scipy.stats would slow every run."""
    ordered = np.sort(trait)
    ranks = (ordered.searchsorted(trait, "left") + ordered.searchsorted(trait, "right")) / 2
    error = ranks.std(ddof=1) * np.sqrt(1 / known.sum() - 1 / len(known))
    return bool(abs(ranks[known].mean() - ranks.mean()) > LABEL_BIAS_Z * error + 1e-9)
