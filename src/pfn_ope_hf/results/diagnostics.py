"""What a candidate's rows show without the network: counts, a profile of its responses, and warnings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..modeling import table as embedded
from ..modeling.columns import unit_weights
from ..modeling.table import CANDIDATE, LOG, Floats, Indices, Records, bounded_mean, is_flat
from ..modeling.texts import SURFACE, surface_columns
from ..table.embedding import Part
from ..table.table import BASELINE, Mask, Table
from ..warning_codes import Code
from .doubts import LENGTH_FACTOR, SIGNS_OF_DAMAGE, fault_shares, find_doubts

LABEL_ADVICE = "Have some of its responses scored: see `pfn-ope decide`."
OUTLIER_FACTOR = 20  # times the range of the other rewards
LABEL_BIAS_Z = 3.3
SCORER_CHANGE_Z = 2.5
FEWEST_PROMPTS = 8
MOSTLY_TIED = 0.97  # where this share of the rewards is one value, they say little about any other response
SAME_SYSTEM = 0.98  # of a past system's responses are the candidate's
MOSTLY_CUT = 0.5  # of the responses; a few long ones change no answer
CHARACTERS = SURFACE.index("characters")


def describe_candidate(
    table: Table, reward: str, column: int, part: Part, assumes_random_scores: bool
) -> dict[str, Any]:
    """The fields of an `Estimate` that neither the network nor a test gives. `logged_mean` has higher as better."""
    past = range(1 + len(part.candidates), part.table.rewards.shape[1])
    texts = (
        part.table.of_systems([LOG, 1 + part.candidates.index(column), *past])
        .without_rewards(CANDIDATE)
        .with_texts_alone()
    )
    own, rows = table.rewards[reward], part.rows
    logged, weights = own.gains[rows, BASELINE], unit_weights([table.units[row] for row in rows.tolist()])
    warnings = [
        *(_about_missing_rewards(table, reward, column, rows) if assumes_random_scores else ()),
        *_about_rows(table, reward, column, rows, len(texts.weights)),
        *_about_rewards(table, reward, column, texts),
        *own.warnings,
        *_about_history(table, reward, column, rows),
        *_about_texts(texts),
        *_about_disagreement(table, reward, column),
        *(_about_chosen_labels(own.scores[rows[: len(texts.weights)], column], texts) if assumes_random_scores else ()),
        *_about_doubts(texts, find_doubts(texts)),
    ]
    return {
        "logged_mean": bounded_mean(logged[~np.isnan(logged)], weights[~np.isnan(logged)]),
        "n": len({table.units[row] for row in rows.tolist()}),
        "n_labelled": table.count_prompts(table.answered(column) & ~np.isnan(own.scores[:, column])),
        "warnings": warnings,
        "response_profile": response_profile(texts),
    }


def response_profile(table: embedded.Table) -> dict[str, tuple[float, float]]:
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

    logged = measures(table.response_records(LOG))
    target = measures(table.response_records(CANDIDATE))
    share = table.share
    return {name: (float(share @ logged[name]), float(share @ target[name])) for name in logged}


def _about_doubts(table: embedded.Table, doubts: dict[str, float]) -> Iterator[str]:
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
    for doubt in doubts:
        code, effect = Code.UNLIKE_HISTORY, "The estimate may be far off"
        if doubt in SIGNS_OF_DAMAGE:
            code, effect = Code.LOOKS_BROKEN, "Only labels can show it to be better"
        yield code.warning(f"{reasons[doubt]}. {effect}. Read a few responses. {LABEL_ADVICE}")


def _about_history(table: Table, reward: str, column: int, rows: Indices) -> Iterator[str]:
    cells, is_changed = table.cells[rows], ~table.is_unchanged(column)[rows]
    for past in table.history(reward):
        is_scored = ~np.isnan(table.rewards[reward].scores[rows, past])
        is_same = is_scored & (cells[:, past] == cells[:, column])
        if is_same.sum() >= SAME_SYSTEM * is_scored.sum() and (is_same & is_changed).any():
            yield Code.BEST_OF_MANY.warning(
                f"the candidate gives the responses of the past system {table.systems[past].name!r} on "
                f"{is_same.sum():,} of {len(rows):,} rows. There the answer is that system's rewards, and no "
                "prediction. To test the estimator on it, take it out of the history."
            )


def _about_missing_rewards(table: Table, reward: str, column: int, rows: Indices) -> Iterator[str]:
    is_answered = table.answered(column)
    if (is_unscored := is_answered & np.isnan(table.rewards[reward].scores[:, BASELINE])).any():
        left_out, first = is_answered.sum() - len(rows), table.systems[BASELINE].place(int(is_unscored.argmax()))
        yield Code.MISSING_REWARDS.warning(
            f"{is_unscored.sum()} of {is_answered.sum()} rows have no logged reward (first: {first}). Of those, "
            f"{left_out} were left out, and the rest kept for a label, a signal or the history. The answer is biased "
            "unless rewards are missing at random."
        )


def _about_rows(table: Table, reward: str, column: int, rows: Indices, read: int) -> Iterator[str]:
    if unread := len(rows) - read:
        yield Code.ALLOWED_FOR.warning(
            f"the network read a sample of {read:,} rows, past which more text adds nothing. The other {unread:,} "
            "count through their rewards, their labels and whether the response changed."
        )
    old, new = (table.systems[side].responses for side in (BASELINE, column))
    if repeats := len(rows) - len({(table.units[row], old[row], new[row]) for row in rows.tolist()}):
        yield Code.ALLOWED_FOR.warning(f"{repeats} rows repeat another row. Each prompt counts once.")
    is_scored = table.answered(column) & ~np.isnan(table.rewards[reward].scores[:, BASELINE])
    if (prompts := table.count_prompts(is_scored)) < FEWEST_PROMPTS:
        yield Code.FEW_ROWS.warning(
            f"only {prompts} prompts have a logged reward, so the interval is a rough one. "
            f"Bring {FEWEST_PROMPTS} at the least, and 50 or more for a useful answer."
        )


def _about_rewards(table: Table, reward: str, column: int, texts: embedded.Table) -> Iterator[str]:
    own, is_scored = table.rewards[reward], texts.scored[:, LOG]
    scored, weights = own.sign * texts.rewards[is_scored, LOG], texts.weights[is_scored]
    tied_share = np.bincount(np.unique(scored, return_inverse=True)[1], weights).max() / weights.sum()
    logged_mean = bounded_mean(scored, weights)
    scored_elsewhere = (abs(own.scores[:, table.history(reward)] - logged_mean) > 0).any()
    if is_flat(scored) and not scored_elsewhere:
        yield Code.CONSTANT_REWARDS.warning(
            f"every logged reward is {logged_mean:zg}, or very nearly, so the logs say nothing about what is better. "
            f"{LABEL_ADVICE}"
        )
        return
    if tied_share >= MOSTLY_TIED and not scored_elsewhere:
        yield Code.CONSTANT_REWARDS.warning(
            f"{tied_share:.0%} of the logged rewards are the same, so the logs say little about what is better. "
            f"{LABEL_ADVICE}"
        )
    if len(scored) <= 4:
        return
    centre = np.median(scored)
    farthest_first = np.sort(np.abs(scored - centre))[::-1]
    # The farthest logged rewards are the suspects, so they do not count towards the range of the others.
    for side, suspects in ((BASELINE, 1 + len(scored) // 200), (column, 0)):
        distances = np.nan_to_num(np.abs(own.scores[:, side] - centre)) * table.answered(column)
        if 0 < OUTLIER_FACTOR * farthest_first[suspects] < distances[row := int(distances.argmax())]:
            yield Code.SUSPECT_SCORES.warning(
                f"the reward {own.scores[row, side]:zg} in {table.systems[side].place(row)} lies far from all others, "
                "and rules the answer. Correct it or remove it if it is a mistake."
            )


def _about_texts(table: embedded.Table) -> Iterator[str]:
    sides = table.responses[:, LOG], table.responses[:, CANDIDATE]
    empty = [int(table.records["surface"][side, SURFACE.index("empty")].sum()) for side in sides]
    if any(empty):
        yield Code.FAILED_CALLS.warning(
            f"{empty[0]} logged and {empty[1]} candidate responses are empty. They count as real answers: remove "
            "those that are failed calls."
        )
    if (cut := max(table.records["truncated"][side].mean() for side in sides)) >= MOSTLY_CUT:
        yield Code.TRUNCATED_TEXTS.warning(
            f"{cut:.0%} of one side's responses run past the encoder's last token. Their length, wording and final "
            "answer are read in full, but their meaning only from the start."
        )


def _about_disagreement(table: Table, reward: str, column: int) -> Iterator[str]:
    scores = table.rewards[reward].scores[table.is_unchanged(column)]
    changes = (changes := scores[:, column] - scores[:, BASELINE])[~np.isnan(changes)]
    if len(changes) > 1:
        by_chance = SCORER_CHANGE_Z * changes.std(ddof=1) / np.sqrt(len(changes)) + 1e-9 * np.nanmax(np.abs(scores))
        if abs(changes.mean()) > by_chance:
            yield Code.SCORER_CHANGED.warning(
                f"on {len(changes):,} responses that the log has too, the labels differ from the logged rewards in "
                "one direction. If the scorer has changed, the difference measures that change: score some of the log "
                "again, and give the old scores as a signal."
            )


def _about_chosen_labels(labels: Floats, table: embedded.Table) -> Iterator[str]:
    changed, known = table.responses[:, LOG] != table.responses[:, CANDIDATE], ~np.isnan(labels)
    lengths = table.records["surface"][:, CHARACTERS]
    # Labels of unchanged responses are not needed, so a draw may pass those over.
    among = changed if (known & ~changed).sum() == 0 else np.ones_like(changed)
    traits = {
        "logged reward": np.nan_to_num(table.rewards[:, LOG], nan=table.scored_mean(LOG)),
        "candidate response length": lengths[table.responses[:, CANDIDATE]],
        "logged response length": lengths[table.responses[:, LOG]],
        "prompt length": lengths[table.prompts],
        "whether the response changed": changed.astype(float),
    }
    is_sample = 0 < known.sum() < among.sum()
    if is_sample and (odd := [name for name in traits if _is_biased(traits[name][among], known[among])]):
        yield Code.LABELS_NOT_RANDOM.warning(
            f"the labelled rows differ from the rest in {odd[0]}. Labels must be a random sample, or the answer is "
            "biased: draw one with `pfn-ope plan`."
        )


def _is_biased(trait: Floats, known: Mask) -> bool:
    """A rank-sum test of the labelled rows against the rest. Importing scipy.stats would slow every run."""
    ordered = np.sort(trait)
    ranks = (ordered.searchsorted(trait, "left") + ordered.searchsorted(trait, "right")) / 2
    error = ranks.std(ddof=1) * np.sqrt(1 / known.sum() - 1 / len(known))
    return bool(abs(ranks[known].mean() - ranks.mean()) > LABEL_BIAS_Z * error + 1e-9)
