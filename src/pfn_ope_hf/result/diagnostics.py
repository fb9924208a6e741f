"""Warnings in plain words: about the rows themselves, and about a candidate that is unlike anything scored."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import CANDIDATE, LOG, Floats, Table, is_flat
from ..modeling.texts import SURFACE, Records, surface_columns
from ..table.rows import Rows
from .doubts import LENGTH_FACTOR, SIGNS_OF_DAMAGE, fault_shares

LABEL_ADVICE = "Have some of its responses scored: see `pfn-ope decide`."
OUTLIER_FACTOR = 20  # times the range of the other rewards
LABEL_BIAS_Z = 3.3
SCORER_CHANGE_Z = 2.5
FEWEST_PROMPTS = 8
MOSTLY_TIED = 0.97  # where this share of the rewards is one value, they say little about any other response
SAME_SYSTEM = 0.98  # of a past system's responses are the candidate's
MOSTLY_CUT = 0.5  # of the responses; a few long ones change no answer
CHARACTERS = SURFACE.index("characters")


@dataclass(frozen=True)
class Terms:
    """How a warning points to a row and quotes a reward, so that the user finds both as they wrote them."""

    place: Callable[[int], str] = "row {}".format
    sign: float = 1.0  # -1 where the rewards were negated for the model
    is_direction_stated: bool = True  # False where the reward's name gave it

    def quote(self, reward: float) -> str:
        return f"{self.sign * reward:zg}"


def diagnose(rows: Rows, table: Table, doubts: dict[str, float], terms: Terms) -> list[str]:
    """`table` holds the log, the candidate and the history of `rows`."""
    return [
        *_about_rows(rows, table, terms),
        *_about_rewards(rows, table, terms),
        *_about_history(rows, terms),
        *_about_texts(table),
        *_about_labels(rows, table),
        *_about_doubts(table, doubts),
    ]


def response_profile(table: Table) -> dict[str, tuple[float, float]]:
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

    logged, target, share = (
        measures(table.response_records(LOG)),
        measures(table.response_records(CANDIDATE)),
        table.share,
    )
    return {name: (float(share @ logged[name]), float(share @ target[name])) for name in logged}


def _about_doubts(table: Table, doubts: dict[str, float]) -> Iterator[str]:
    figures, faults = defaultdict(float, doubts), fault_shares(table, CANDIDATE)
    reasons = {
        "broken_responses": f"{max(faults.values()):.0%} of the candidate's responses seem to be "
        f"{max(faults, key=faults.__getitem__)}",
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
    for code in doubts:
        effect = "Only labels can show it to be better" if code in SIGNS_OF_DAMAGE else "The estimate may be far off"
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


def _about_rows(rows: Rows, table: Table, terms: Terms) -> Iterator[str]:
    if (unscored := np.isnan(rows.rewards)).any():
        left_out = len(unscored) - len(rows.used)
        yield (
            f"missing_rewards: {unscored.sum()} of {len(unscored)} rows have no logged reward (the first is "
            f"{terms.place(int(unscored.argmax()))}); {left_out} were left out, and {unscored.sum() - left_out} kept "
            "for a label, a signal or the history. The answer is biased unless rewards are missing at random."
        )
    if unread := len(rows.used) - len(table.weights):
        yield (
            f"texts_sampled: the network read a sample of {len(table.weights):,} rows, past which more text adds "
            f"nothing. The other {unread:,} count through their rewards, their labels and whether the response changed."
        )
    if repeats := len(rows.used) - len({(rows.units[row], rows.logged[row], rows.target[row]) for row in rows.used}):
        yield f"repeated_rows: {repeats} rows repeat another row. They add no evidence: the interval counts prompts."
    if (units := rows.scored_units) < FEWEST_PROMPTS:
        yield (
            f"few_rows: only {units} prompts have a logged reward, so the interval is a rough one. "
            f"Bring {FEWEST_PROMPTS} at the least, and 50 or more for a useful answer."
        )


def _about_rewards(rows: Rows, table: Table, terms: Terms) -> Iterator[str]:
    is_scored, logged_mean = table.scored[:, LOG], rows.logged_mean
    scored, weights = table.rewards[is_scored, LOG], table.weights[is_scored]
    tied_share = np.bincount(np.unique(scored, return_inverse=True)[1], weights).max() / weights.sum()
    scored_elsewhere = any(np.nanmax(abs(past.rewards - logged_mean)) > 0 for past in rows.history)
    if is_flat(scored) and not scored_elsewhere:
        yield (
            f"constant_rewards: every logged reward is {terms.quote(logged_mean)}, or very nearly, so the logs say "
            f"nothing about what is better. {LABEL_ADVICE}"
        )
        return
    if tied_share >= MOSTLY_TIED and not scored_elsewhere:
        yield (
            f"nearly_constant_rewards: {tied_share:.0%} of the logged rewards are the same, so the logs say "
            f"little about what is better. {LABEL_ADVICE}"
        )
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


def _about_texts(table: Table) -> Iterator[str]:
    sides = table.responses[:, LOG], table.responses[:, CANDIDATE]
    empty = [int(table.records["surface"][side, SURFACE.index("empty")].sum()) for side in sides]
    if any(empty):
        yield (
            f"empty_responses: {empty[0]} logged and {empty[1]} candidate responses are empty. They count as real "
            "answers: remove those that are failed calls."
        )
    if (cut := max(table.records["truncated"][side].mean() for side in sides)) >= MOSTLY_CUT:
        yield (
            f"truncated_texts: {cut:.0%} of one side's responses run past the encoder's last token. Their length, "
            "wording and final answer are read in full, but their meaning only from the start."
        )


def _about_labels(rows: Rows, table: Table) -> Iterator[str]:
    repeated = [row for row in rows.used if rows.is_unchanged(row)]
    changes = (changes := rows.labels[repeated] - rows.rewards[repeated])[~np.isnan(changes)]
    if (
        len(changes) > 1
        and abs(changes.mean())
        > SCORER_CHANGE_Z * changes.std(ddof=1) / np.sqrt(len(changes)) + 1e-9 * table.offset_and_scale()[1]
    ):
        yield (
            f"labels_disagree: on {len(changes):,} responses that the log has too, the labels differ from the logged "
            "rewards in one direction. If the scorer has changed, the difference measures that change: score some of "
            "the log again, and give the old scores as a signal."
        )
    if rows.label_chances is not None:  # they were drawn by us, and not evenly
        return
    changed = table.responses[:, LOG] != table.responses[:, CANDIDATE]
    known, lengths = ~np.isnan(rows.labels[rows.used[: len(changed)]]), table.records["surface"][:, CHARACTERS]
    # Labels of unchanged responses are not needed, so a draw may pass those over.
    among = changed if (known & ~changed).sum() == 0 else np.ones_like(changed)
    traits = {
        "logged reward": np.nan_to_num(table.rewards[:, LOG], nan=rows.logged_mean),
        "candidate response length": lengths[table.responses[:, CANDIDATE]],
        "logged response length": lengths[table.responses[:, LOG]],
        "prompt length": lengths[table.prompts],
        "whether the response changed": changed.astype(float),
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
