"""SEEDA: people ranked the corrections of each sentence. A reward is the share of other systems that one beats."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from statistics import fmean
from xml.etree import ElementTree

from ..rows import Row
from .source import Source

RANKINGS = {"sentence": "data/judgments_sent.xml", "edit": "data/judgments_edit.xml"}


def seeda(source: Source) -> Iterator[Row]:
    outputs = {PurePosixPath(path).stem: source.lines(path) for path in source.paths("outputs/all/*")}
    rewards: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    for reward, path in RANKINGS.items():
        for key, shares in _shares_beaten(source.text(path), systems=len(outputs)).items():
            rewards[key][reward] = fmean(shares)
    for (line, system), found in rewards.items():
        yield Row(str(line), outputs["INPUT"][line - 1].strip(), system, outputs[system][line - 1].strip(), found)


def _shares_beaten(xml: str, systems: int) -> dict[tuple[int, str], list[float]]:
    """By line and system, a share from each ranking that places every system. A tie counts half."""
    shares = defaultdict(list)
    for ranking in ElementTree.fromstring(xml).iter("ranking-item"):
        ranks = {system: int(entry.attrib["rank"]) for entry in ranking for system in entry.attrib["system"].split()}
        if len(ranks) < systems:
            continue
        for system, rank in ranks.items():
            beaten = sum(other > rank for other in ranks.values())
            tied = sum(other == rank for other in ranks.values()) - 1
            shares[int(ranking.attrib["src-id"]), system].append((beaten + tied / 2) / (systems - 1))
    return shares
