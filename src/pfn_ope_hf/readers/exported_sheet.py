"""Label Studio's export of a sheet that was imported there, as that sheet's rows: one for each annotation."""

from typing import Any

from ..modeling.errors import InputError
from ..table.cases import is_blank
from .columns import plain
from .formats.common import pick, with_fields
from .formats.label_studio import Annotation, annotations, is_task
from .records import Record, show, show_all


def annotated_rows(records: list[Record], rewards: list[str]) -> list[Record]:
    """In the order in which the tasks were imported."""
    found = sorted((one for record in records for one in annotations(record)), key=lambda one: one.task_id.zfill(20))
    controls = {reward: _control(found, reward, len(rewards) == 1, is_task(records[0].fields)) for reward in rewards}
    rows = []
    for one in found:
        added = {reward: _answer(one, control) for reward, control in controls.items()}
        about = {"annotator": one.rater, "skipped": one.is_skipped}
        about |= {"comments": "\n".join(one.comments)} if one.comments else {}
        rows.append(Record(one.place, with_fields(one.data, about | added)))
    return rows


def _answer(annotation: Annotation, control: str) -> Any:
    given = pick(annotation.answers, control) or [pick(annotation.data, control)]
    return given[0] if len(given) == 1 else given


def _control(found: list[Annotation], reward: str, is_only_reward: bool, are_all_known: bool) -> str:
    """The name of the control that holds a reward. Only a JSON export shows all the controls for what they are."""
    names = [reward, f"{reward}_rating", *(("rating", "score") if is_only_reward else ())]
    for name in names:
        if any(not is_blank(_answer(one, name)) for one in found):
            return name
    controls = list(dict.fromkeys(name for one in found for name in one.answers))
    if is_only_reward and are_all_known and len(controls) == 1:
        return controls[0]
    if not any(one.rater and not one.is_skipped for one in found):
        return reward
    others = f" It has {show_all(controls)}." if controls else ""
    lost = (
        "" if are_all_known else f" An older CSV export loses a control that is called {show(reward)}, so export JSON."
    )
    raise InputError(
        f"no annotation in this Label Studio export has a rating, number or choice for {show(reward)}.{others} "
        f"Call its control {show(plain(reward) + '_rating')}.{lost}"
    )
