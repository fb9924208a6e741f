"""A caller's rows: checked, grouped into units, and put in an order that depends on their content alone."""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .boilerplate import without_boilerplate
from .columns import as_ids, as_list, as_numbers, as_texts, is_missing
from .errors import InputError
from .features import FOLDS
from .history import PastRows, read_history, read_signals
from .history_checks import Unused, screen_history
from .limits import MAX_TEXTS_READ, is_outside
from .observation import SCOPES, Floats, Observation, PastSystem, UnreadRows
from .texts import Records, take


@dataclass(frozen=True)
class Rows:
    """Columns in the caller's order. `used` lists the rows that the model reads, in the order that it reads them."""

    prompts: list[str]
    logged: list[str]
    target: list[str]
    units: list[str]
    rewards: Floats
    labels: Floats
    judge: Floats | None
    reward_range: tuple[float, float] | None
    in_log: NDArray[np.bool_]  # False for a prompt that only the history has
    used: list[int] = field(default_factory=list)
    history: list[PastRows] = field(default_factory=list)
    unused_history: list[Unused] = field(default_factory=list)
    signals: dict[str, Floats] = field(default_factory=dict)  # each [systems, n]; `judge` is among them
    scope: str = "population"
    clusters: list[str] | None = None
    label_chances: Floats | None = None

    def with_rewards(self, rewards: Floats) -> "Rows":
        """With these logged rewards, and the rows that can then be used."""
        past_rewards = [past.rewards for past in self.history]
        on_both_sides = [scores[0] + scores[1] for scores in self.signals.values()]
        has_evidence = ~np.isnan([rewards, self.labels, *on_both_sides, *past_rewards]).all(0)
        texts = [self.prompts, self.logged, self.target, *(past.responses for past in self.history)]
        numbers = [rewards, self.labels, *(side for scores in self.signals.values() for side in scores), *past_rewards]
        used = _in_order(np.flatnonzero(self.in_log & has_evidence).tolist(), texts, numbers)
        if len(used) > MAX_TEXTS_READ // len(texts):  # the network reads the first rows, so those that tell most lead
            used.sort(key=lambda row: (bool(np.isnan(rewards[row])), bool(np.isnan(self.labels[row]))))
        return replace(self, rewards=rewards, used=used)

    def only(self, kept: NDArray[np.bool_]) -> "Rows":
        """As if the log had no other rows."""
        return replace(self, in_log=self.in_log & kept).with_rewards(np.where(kept, self.rewards, np.nan))

    def observe(self, describe: Callable[[list[str]], Records], generation: int = 1) -> Observation:
        """Build the observation for a generation of checkpoint. `describe` is called once, with each text once."""
        if generation == 1:
            self._refuse_what_is_new()
        systems = [self.logged, self.target, *(past.responses for past in self.history)]
        count = MAX_TEXTS_READ // (len(systems) + 1) if generation > 1 else len(self.used)
        read, unread = self.used[:count], self.used[count:]
        asked, *answers = ([texts[row] for row in read] for texts in (self.prompts, *systems))
        if generation > 1:
            (asked,), answers = without_boilerplate([asked], sides=1), without_boilerplate(answers, sides=2)

        place: dict[str, int] = {}
        prompts, logged, target, *past_places = (
            np.array([place.setdefault(text, len(place)) for text in texts]) for texts in (asked, *answers)
        )
        records = describe(list(place))
        sizes = Counter(self.units[row] for row in self.used)
        weights = np.array([1 / sizes[self.units[row]] for row in self.used])
        cases: dict[tuple[str, str], int] = {}
        drawn: dict[str, int] = {}
        return Observation(
            prompts=take(records, prompts),
            logged=take(records, logged),
            target=take(records, target),
            rewards=self.rewards[read],
            weights=weights[:count],
            # Copies of a prompt share its text, or, where the prompts' text was withheld, their logged response.
            groups=prompts if len(np.unique(prompts)) >= FOLDS else logged,
            labels=self.labels[read],
            judge=None if self.judge is None else self.judge[:, read],
            reward_range=self.reward_range,
            history=tuple(
                PastSystem(past.name, take(records, places), past.rewards[read])
                for past, places in zip(self.history, past_places, strict=True)
            ),
            signals={name: scores[:, read] for name, scores in self.signals.items()},
            cases=np.array([cases.setdefault((self.units[row], self.prompts[row]), len(cases)) for row in read]),
            scope=self.scope,
            label_chances=None if self.label_chances is None else self.label_chances[self.used],
            clusters=np.array([drawn.setdefault((self.clusters or self.units)[row], len(drawn)) for row in self.used]),
            unread=UnreadRows(
                weights=weights[count:],
                rewards=self.rewards[unread],
                labels=self.labels[unread],
                unchanged=np.array([self.logged[row] == self.target[row] for row in unread], bool),
            ),
        )

    def _refuse_what_is_new(self) -> None:
        given = {
            "a history": bool(self.history or self.unused_history),
            "signals other than judge_score": bool(self.signals.keys() - {"judge_score"}),
            'the scope "prompts"': self.scope != "population",
            "clusters": self.clusters is not None,
            "labels that were drawn with unequal chances": self.label_chances is not None,
        }
        if new := [name for name in given if given[name]]:
            raise InputError(
                f"This checkpoint is of generation 1, like those of release 0.1, and cannot use {' or '.join(new)}. "
                "Use the default checkpoint, or leave that out."
            )


def read_rows(
    prompts: Any,
    logged_responses: Any,
    rewards: Any,
    target_responses: Any,
    target_rewards: Any = None,
    prompt_ids: Any = None,
    reward_range: Any = None,
    logged_judge_scores: Any = None,
    target_judge_scores: Any = None,
    *,
    history: Any = None,
    signals: Any = None,
    scope: str = "population",
    clusters: Any = None,
    label_chances: Any = None,
) -> Rows:
    prompts = as_texts("prompts", prompts)
    if not (n := len(prompts)):
        raise InputError("The input is empty. Pass at least 2 rows, and 50 or more for a useful answer.")
    if scope not in SCOPES:
        raise InputError(f'scope is {scope!r}. Pass "population", or "prompts" for the mean on these very prompts.')
    logged_responses = as_list("logged_responses", logged_responses, n)
    rewards, labels = as_numbers("rewards", rewards, n), as_numbers("target_rewards", target_rewards, n)
    past_systems = read_history(history, prompts)
    in_log = np.array([not (past_systems and is_missing(response)) for response in logged_responses]) | ~np.isnan(
        rewards
    )
    logged = as_texts(
        "logged_responses", [text if given else "" for text, given in zip(logged_responses, in_log, strict=True)]
    )
    target = as_texts("target_responses", target_responses, n)
    units = prompts if prompt_ids is None else as_ids(prompt_ids, n)
    judge = _judge(logged_judge_scores, target_judge_scores, n)
    past_rewards = {f"history[{past.name!r}] rewards": past.rewards for past in past_systems}
    bounds = _bounds(reward_range, {"rewards": rewards, "target_rewards": labels, **past_rewards})

    scored = ~np.isnan(rewards)
    if not scored.any():
        raise InputError(f"rewards, rows 0 to {n - 1}: there is no logged reward. Score at least 2 logged responses.")
    if len({units[row] for row in np.flatnonzero(scored)}) < 2:
        raise InputError(
            f"Only the prompt of row {scored.argmax()} has a logged reward, and at least 2 prompts are needed. "
            "Add rows or, if rows with one prompt text are separate cases, give each its own id."
        )
    past_systems, unused = screen_history(past_systems, logged, rewards, range_is_stated=bounds is not None)
    named = read_signals(signals, judge, past_systems, n)
    return Rows(
        prompts=prompts,
        logged=logged,
        target=target,
        units=units,
        rewards=rewards,
        labels=labels,
        judge=judge,
        reward_range=bounds,
        in_log=in_log,
        history=past_systems,
        unused_history=unused,
        signals=named,
        scope=scope,
        clusters=_clusters(clusters, n, scored),
        label_chances=_chances(label_chances, n),
    ).with_rewards(rewards)


def _clusters(column: Any, n: int, scored: NDArray[np.bool_]) -> list[str] | None:
    if column is None:
        return None
    clusters = as_ids(column, n, "clusters")
    if len({clusters[row] for row in np.flatnonzero(scored)}) < 2:
        raise InputError(
            f"Every scored row is of the cluster {clusters[scored.argmax()]!r}, and one cluster says nothing of "
            'others. Leave the clusters out, or ask about these prompts alone, with the scope "prompts".'
        )
    return clusters


def _chances(column: Any, n: int) -> Floats | None:
    chances = as_numbers("label_chances", column, n)
    if (impossible := (chances <= 0) | (chances > 1)).any():
        row = impossible.argmax()
        raise InputError(f"label_chances, row {row}: {chances[row]:g} is no chance. Pass one above 0 and at most 1.")
    return None if np.isnan(chances).all() else chances


def _in_order(rows: list[int], texts: list[list[str]], numbers: list[Floats]) -> list[int]:
    """By a hash of the prompt, which is the first column of `texts`, so that any stretch is a random sample."""
    by_numbers = np.empty(len(texts[0]), int)
    by_numbers[np.lexsort(np.nan_to_num(numbers[::-1], nan=-np.inf))] = np.arange(len(by_numbers))
    ranks = by_numbers.tolist()
    return sorted(rows, key=lambda row: (zlib.crc32(texts[0][row].encode()), *(t[row] for t in texts), ranks[row]))


def _judge(logged: Any, target: Any, n: int) -> Floats | None:
    if (logged is None) != (target is None):
        raise InputError("Judge scores were given for one side only. Pass logged_judge_scores and target_judge_scores.")
    scores = np.stack([as_numbers("logged_judge_scores", logged, n), as_numbers("target_judge_scores", target, n)])
    return None if np.isnan(scores).any(0).all() else scores


def _bounds(reward_range: Any, columns: dict[str, Floats]) -> tuple[float, float] | None:
    if reward_range is None:
        return None
    try:
        low, high = map(float, reward_range)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low < high and np.isfinite(high - low)):
        raise InputError(f"reward_range is {reward_range!r}. Pass two finite numbers (low, high), with low < high.")
    for name, numbers in columns.items():
        for row, number in enumerate(numbers):
            if is_outside(number, low, high):
                raise InputError(
                    f"{name}, row {row}: {number:g} lies outside reward_range ({low:g}, {high:g}). "
                    "Correct the reward or widen the range."
                )
    return low, high
