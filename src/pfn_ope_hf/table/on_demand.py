"""Gives the systems that are run on demand their placeholders, where a caller has passed columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

from .identity import NOT_RUN, not_run
from .repeats import repeats_to_weigh_alike
from .table import BASELINE, System


def with_runs_to_make(
    systems: Sequence[System], versions: Mapping[int, str], repeats: int
) -> tuple[list[int], Sequence[System]]:
    """Each system with a version gets a placeholder for every run that a case lacks of its `repeats`.

    Returns the old row behind each new one, and the systems on the new rows.
    """
    if not versions:
        return list(range(len(systems[BASELINE].cases))), systems
    by_case = defaultdict(list)
    for row, case in enumerate(systems[BASELINE].cases):
        by_case[case].append(row)
    rows, responses = list[int](), [list[str | None]() for _ in systems]
    for own in by_case.values():
        size = repeats_to_weigh_alike([len(own), repeats])
        rows += (turns := [own[turn % len(own)] for turn in range(size)])
        for column, system in enumerate(systems):
            found = [system.responses[row] for row in turns]
            if column in versions:
                scored = len({*found} - {NOT_RUN})
                runs = [not_run(system.name, versions[column], repeat) for repeat in range(scored, repeats)]
                is_open = [one == NOT_RUN or (bool(runs) and turn >= len(own)) for turn, one in enumerate(found)]
                placeholders = cycle(runs or [not_run(system.name, versions[column], scored)])
                found = [next(placeholders) if opens else one for one, opens in zip(found, is_open, strict=True)]
            responses[column] += found
    cases = [systems[BASELINE].cases[row] for row in rows]
    return rows, [replace(one, responses=own, cases=cases) for one, own in zip(systems, responses, strict=True)]
