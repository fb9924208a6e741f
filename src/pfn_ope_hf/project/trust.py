"""Which of a project's scores count. Every score is kept, and this is worked out from what the rechecks have found."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..experiment.recheck import DoubtedScores
from ..storage.labels import Rewards, rewards_on
from ..storage.lines import Line
from ..table.identity import is_another_version, may_be_one_scorer
from ..warning_codes import Code
from .contents import Contents
from .findings import EVERY_SYSTEM, Findings

# Why scores are doubted: the number of the decision that set them aside, or the scorer's version that last gave them.
Doubt = tuple[str, int | str]  # with the reward first


class Trust:
    """For one decision and its scorer. A `scorer` of None takes anyone's labels."""

    def __init__(
        self, contents: Contents, rewards: Sequence[str], scorer: str | None, own_files: Sequence[str]
    ) -> None:
        """The decision replays its `own_files`, so their labels are not known beforehand."""
        self._contents, self._rewards, self._scorer, self._own_files = contents, rewards, scorer, own_files
        self._findings = {reward: Findings(contents.decisions, reward) for reward in rewards}
        self._labels: dict[str, list[tuple[str, str, Rewards]]] = defaultdict(list)  # by id: file, scorer and rewards
        self._of_other_scorers: dict[str, Rewards] = {}
        self._doubted: dict[Doubt, dict[str, float]] = defaultdict(dict)
        self._files: dict[Doubt, set[str]] = defaultdict(set)
        self.comparisons: list[Line] = []  # of other decisions. Each belongs to its pair, and to no single response.
        for file, line in contents.labels():
            if "opponent" in line:
                if file not in own_files and rewards_on(line, rewards):
                    self.comparisons.append(line)
            elif (found := rewards_on(line, rewards)) and not line.get("skipped"):
                if scorer is None or may_be_one_scorer(scored_by := str(line.get("scored_by")), scorer):
                    self._labels[line["label_id"]].append((file, scored_by if scorer else "", found))
                else:
                    self._of_other_scorers[line["label_id"]] = found

    @property
    def needs_ids(self) -> bool:
        return bool(self._labels or self._of_other_scorers) or any(
            findings.set_aside for findings in self._findings.values()
        )

    def scores(self, system: str, id: str, given: Rewards, files: Mapping[str, str]) -> tuple[Rewards, str]:
        """Those of one response that count, and the scorer of its label. `files` say where the `given` ones stand."""
        found, scored_by = {}, ""
        labels = (one for one in self._labels.get(id, ()) if one[0] not in self._own_files)
        for file, scorer, rewards in (*labels, *((files[name], "", {name: score}) for name, score in given.items())):
            for reward, score in rewards.items():
                if (doubt := self._doubt(reward, file, system, scorer)) is None:
                    found[reward], scored_by = score, scorer
                else:
                    self._doubted[reward, doubt][id] = score
                    self._files[reward, doubt].add(file)
        return found, scored_by

    def earlier_scores(self, id: str) -> Rewards:
        """Those of a response that do not count, once `scores` has been asked about it."""
        doubted = {reward: scores[id] for (reward, _), scores in self._doubted.items() if id in scores}
        return doubted | self._of_other_scorers.get(id, {})

    def _doubt(self, reward: str, file: str, system: str, scorer: str) -> int | str | None:
        findings = self._findings[reward]
        if (number := findings.decision_that_set_aside(file, system)) is not None:
            return number
        if self._scorer and is_another_version(scorer, self._scorer):
            versions = findings.confirmed_by.get(file, [scorer])
            return None if self._scorer in versions else versions[-1]
        return None

    def doubted(self) -> list[DoubtedScores]:
        """Of the responses that `scores` has been asked about: first an edited scorer's, then from the latest back."""
        return [self._as_doubted(doubt) for doubt in self._doubts]

    def as_findings(self, doubted: DoubtedScores, of_later_labels: bool = False) -> dict[str, Any]:
        """For an event: the files that hold these scores, or else the labels that contradicted them."""
        doubt = next(doubt for doubt in self._doubts if self._doubted[doubt] is doubted.scores)
        files = self._later_files(doubt) - set(self._own_files) if of_later_labels else self._files[doubt]
        return {"reward": doubted.reward, "systems": [EVERY_SYSTEM], "files": sorted(files)}

    def warnings(self) -> Iterator[str]:
        if others := len(self._of_other_scorers):
            yield Code.SCORER_CHANGED.warning(
                f"{others:,} of the project's labels are of another scorer. They are kept, and serve as a signal."
            )

    @property
    def _doubts(self) -> list[Doubt]:
        return sorted(self._doubted, key=lambda doubt: -doubt[1] if isinstance(doubt[1], int) else -float("inf"))

    def _later_files(self, doubt: Doubt) -> set[str]:
        since = self._contents.decisions[doubt[1] :] if isinstance(doubt[1], int) else ()
        return {event["labels"] for event in since} - self._files[doubt]

    def _as_doubted(self, doubt: Doubt) -> DoubtedScores:
        reward, files = doubt[0], self._later_files(doubt)
        labels = ((id, file, rewards) for id, own in self._labels.items() for file, _, rewards in own)
        later = {id: rewards[reward] for id, file, rewards in labels if file in files and reward in rewards}
        return DoubtedScores(reward, self._doubted[doubt], later)
