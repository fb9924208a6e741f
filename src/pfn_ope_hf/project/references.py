"""A reference belongs to its prompt, so every system of a project is graded on the same one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..amounts import counted
from ..modeling.errors import InputError
from ..readers.cases import differ_in_reference
from ..readers.records import show
from ..table.cases import REFERENCE, Case, part_of
from .contents import Contents
from .responses import Stored, grouped


class References:
    """A system that is added again with other references corrects them for the whole project."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._added = {event["file"]: event for own in contents.additions.values() for event in own}
        again = contents.readable([name for name in contents.additions if len(contents.files(name)) > 1])
        corrected = (one for name in again for one in _alone(contents.responses(name).rows) if one.corrects)
        self._corrections = {one.key: one for one in sorted(corrected, key=self._time)}

    def corrected(self, system: str, rows: Sequence[Stored], is_compared: bool) -> Iterator[Stored]:
        """A response whose reference changes loses its scores, which belong to the earlier case."""
        for one in rows:
            correction = self._corrections.get(one.key)
            is_outdated = correction and (self._time(one) < self._time(correction) or not _states_its_own(one))
            if not (correction and is_outdated and differ_in_reference(one.row.case, correction.row.case)):
                yield one
            elif is_compared and "source" in self._added[one.file]:  # its tool's grader reads that file
                raise InputError(
                    f"references have been corrected since {show(system)} was added (first: its {one.source_place}). "
                    "Add its file again under its name, with the corrected ones."
                )
            else:
                row = replace(one.row, case=_with_reference(one.row.case, correction), rewards={})
                yield one._replace(row=row, own={})

    def refuse_other_references(self, baseline: Sequence[Stored], name: str, rows: Sequence[Stored]) -> None:
        theirs = {one.key: one.row.case for one in _alone(baseline)}
        if differing := [
            one for one in rows if one.key in theirs and differ_in_reference(one.row.case, theirs[one.key])
        ]:
            raise InputError(
                f"{show(name)} has another reference than the baseline on {counted(len(differing), 'row')} (first: "
                f"its {differing[0].source_place}), and both must be graded on the same. Correct the references of "
                f"{show(self._contents.baseline)} or {show(name)}, and add that system again under its name."
            )

    def _time(self, one: Stored) -> str:
        return str(self._added[one.file]["id"])


def _alone(rows: Sequence[Stored]) -> Iterator[Stored]:
    """One row of each prompt that is a single case."""
    return (own[0] for own in grouped(rows).values() if len({one.row.case for one in own}) == 1)


def _states_its_own(one: Stored) -> bool:
    return REFERENCE in map(part_of, one.own)


def _with_reference(case: Case, correction: Stored) -> Case:
    right = {name: value for name, value in correction.row.case.parts.items() if part_of(name) == REFERENCE}
    wrong = {name for name in case.parts if part_of(name) == REFERENCE}
    case = replace(case, fields={name: value for name, value in case.fields.items() if name not in wrong} | right)
    was_the_same = correction.corrects is not None and case.context == correction.corrects.context
    return replace(case, context=correction.row.case.context) if was_the_same else case.told_by(right)
