"""OpenTelemetry's GenAI spans. The spans of a trace that answer one prompt are steps of one response."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...table.cases import SYSTEM_PROMPT
from ...table.chat import prompt_text, split_turns
from ...table.turns import ASSISTANT, USER, Turn
from ..columns import USUAL_NAMES
from ..conversations import reply_failure
from ..records import NO_CONTENT, JsonObject, Record, dig, list_or_empty
from ..text import decoded
from .common import GRADER_FAILED, default_scores, gather_scores, has, pick, turns_at, with_fields
from .otel_spans import Span, attributes_of, is_otlp, read_spans

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_OPERATION = "gen_ai.operation.name"
_WHOLE_RUNS = ("invoke_agent", "invoke_workflow")


class _Call(NamedTuple):
    """A span with messages."""

    span: Span
    asked: list[Turn]
    steps: int  # the turns of `asked` that follow the last user turn

    @property
    def is_whole_run(self) -> bool:
        return self.span.attributes.get(_OPERATION) in _WHOLE_RUNS


def recognises(fields: JsonObject) -> bool:
    if has(fields, *USUAL_NAMES["response"]):
        return False
    is_span = has(fields, "attributes") and bool(pick(pick(fields, "context"), "span_id") or pick(fields, "span_id"))
    return is_otlp(fields) or is_span or not attributes_of(fields).keys().isdisjoint([_INPUT, _OUTPUT])


def convert(records: list[Record]) -> Iterator[Record]:
    traces: dict[str, list[Span]] = defaultdict(list)
    for record in records:
        for span in read_spans(record):
            traces[span.trace].append(span)
    for spans in traces.values():
        yield from _trace_rows(spans)


def _trace_rows(spans: list[Span]) -> Iterator[Record]:
    by_prompt: dict[str, dict[str, _Call]] = defaultdict(dict)
    for span in spans:
        if _INPUT in span.attributes or _OUTPUT in span.attributes:
            asked = turns_at(span.record, decoded(span.attributes.get(_INPUT)), f"attributes.{_INPUT}", USER)
            opening, steps = split_turns(asked)
            by_prompt[prompt_text(opening)].setdefault(span.id, _Call(span, asked, len(steps)))
    if not by_prompt:
        reason = f"{NO_CONTENT} {_INPUT}, which is recorded only where capturing content is turned on"
        yield Record(spans[0].record.place, {}, failure=reason)
    related = _related_spans(spans, by_prompt)
    for prompt, calls in by_prompt.items():
        last = _last_calls(list(calls.values()))
        if len(last) == 1:
            yield from _rows(last[0], related[prompt])
            continue
        family = defaultdict(list)  # of several responses, each has only its own scores
        for span in related[prompt]:
            family[span.id].append(span)
            family[span.parent].append(span)
        for call in last:
            yield from _rows(call, family[call.span.id])


def _related_spans(spans: list[Span], by_prompt: dict[str, dict[str, _Call]]) -> dict[str, list[Span]]:
    """The spans whose scores and tools belong to each prompt: all of them, or else its calls and their children."""
    if len(by_prompt) == 1:
        return dict.fromkeys(by_prompt, spans)
    prompt_of = {id: prompt for prompt, calls in by_prompt.items() for id in calls}
    related = defaultdict(list)
    for span in spans:
        if (prompt := prompt_of.get(span.id, prompt_of.get(span.parent))) is not None:
            related[prompt].append(span)
    return related


def _last_calls(calls: list[_Call]) -> list[_Call]:
    """An agent's own span has its answer. Without one, the last step holds the earlier ones in its input.

    Of calls at that step, one that failed was tried again if another did not, and several that did not are samples.
    """
    runs = [call for call in calls if call.is_whole_run and (_OUTPUT in call.span.attributes or call.span.failed)]
    if runs:
        ids = {call.span.id for call in runs}
        outermost = [call for call in runs if call.span.parent not in ids]
        return outermost or runs
    most_steps = max(call.steps for call in calls)
    last = [call for call in calls if call.steps == most_steps]
    return [call for call in last if not call.span.failed and _OUTPUT in call.span.attributes] or last[:1]


def _rows(call: _Call, related: list[Span]) -> Iterator[Record]:
    record, attributes = call.span.record, call.span.attributes
    scores = gather_scores(score for span in related for score in _scores(span))
    added = {"attributes": attributes, "prompt": call.asked, "tool_calls": _tool_calls(related)}
    if instructions := attributes.get("gen_ai.system_instructions"):
        texts = [str(dig(part, "content")) for part in list_or_empty(decoded(instructions))]
        added[SYSTEM_PROMPT] = "\n".join(texts) or instructions
    if model := attributes.get("gen_ai.request.model"):
        added["model"] = model
    own = {name: value for name, value in record.fields.items() if not name.casefold().startswith("attributes.")}
    fields = with_fields(own, scores | added)
    if call.span.failed:
        yield Record(record.place, fields, failure="the span ended with an error")
        return
    for number, output in enumerate(_choices(call), 1):
        place = f"{record.place}, choice {number}" if number > 1 else record.place
        turns = None if output is None else turns_at(record, output, f"attributes.{_OUTPUT}", ASSISTANT)
        row = with_fields(fields, {"response": turns})
        yield Record(place, row, default_scores(record.fields, scores), reply_failure(output))


def _choices(call: _Call) -> list[Any]:
    """Each output message of a model is a response of its own. An agent's are its steps."""
    output = decoded(call.span.attributes.get(_OUTPUT))
    messages = list_or_empty(output)
    are_choices = all(dig(message, "finish_reason") not in (None, "tool_call", "tool_calls") for message in messages)
    return messages if len(messages) > 1 and are_choices and not call.is_whole_run else [output]


def _scores(span: Span) -> Iterator[tuple[Any, Any]]:
    for attributes in (span.attributes, *span.events):
        if name := attributes.get("gen_ai.evaluation.name"):
            value = attributes.get("gen_ai.evaluation.score.value", attributes.get("gen_ai.evaluation.score.label"))
            yield name, GRADER_FAILED if "error.type" in attributes else value
    yield from ((name, span.attributes[name]) for name in USUAL_NAMES["reward"] if name in span.attributes)


def _tool_calls(spans: list[Span]) -> list[JsonObject]:
    """What the model asked for at each step or, where that is not recorded, what the tools' own spans say."""
    in_order = sorted(spans, key=lambda span: span.start)
    tools = [span.attributes for span in in_order if span.attributes.get(_OPERATION) == "execute_tool"]
    ran = [{"name": t.get("gen_ai.tool.name"), "arguments": t.get("gen_ai.tool.call.arguments")} for t in tools]
    messages = [message for span in in_order for message in list_or_empty(decoded(span.attributes.get(_OUTPUT)))]
    asked = [part for m in messages for part in list_or_empty(dig(m, "parts")) if dig(part, "type") == "tool_call"]
    return asked or ran
