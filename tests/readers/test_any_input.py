"""Whatever a file holds, `validate` reads it or refuses it. It never crashes."""

import argparse
import io
import json
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pfn_ope_hf import InputError
from pfn_ope_hf.cli import validate
from pfn_ope_hf.readers.formats import FORMATS
from pfn_ope_hf.readers.log import read_log

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

MESSAGES = [{"role": "user", "content": [{"type": "text", "text": "q"}]}, {"role": "assistant", "content": "a"}]
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
RESULT = {"provider": {"id": "p"}, "prompt": {"raw": "q"}, "testIdx": 0, "promptIdx": 0, "vars": {"x": 1}, "score": 1}
SAMPLE = {"id": 1, "input": MESSAGES[:1], "output": {"completion": "a"}, "scores": {"match": {"value": "C"}}}
PARTS = [{"role": "assistant", "parts": [{"type": "tool_call", "name": "f", "arguments": {}}]}]
SPAN = {
    "attributes": {"mlflow.spanInputs": '"q"', "mlflow.spanOutputs": '"a"', "mlflow.spanType": '"TOOL"'},
    "name": "f",
}
VALID = {
    "openai-evals": {"sample_id": "s.0", "type": "match", "data": {"prompt": "q", "sampled": ["a"], "correct": True}},
    "labels": {
        "labels_version": 2,
        "label_id": "c2-0",
        "prompt": "q",
        "case_context": "",
        "response": "a",
        "reward": 1,
    },
    "promptfoo-csv": {"x": "q", "[p] {{x}}": "[PASS] (1.00, a: 1)\n\na\n\nPass Reason: r"},
    "anthropic-batch": {"custom_id": "1", "result": {"type": "succeeded", "message": MESSAGES[1]}},
    "otel": {
        "context": {"trace_id": "t", "span_id": "s"},
        "attributes": {"gen_ai.input.messages": MESSAGES[:1], "gen_ai.output.messages": PARTS},
        "events": [{"attributes": {"gen_ai.evaluation.name": "m", "gen_ai.evaluation.score.value": 1}}],
    },
    "mlflow": {
        "info": {"trace_id": "t", "assessments": [{"assessment_name": "m", "feedback": {"value": 1}}]},
        "data": {"spans": [SPAN]},
    },
    "deepeval": {"testCases": [{"turns": MESSAGES, "metricsData": [{"name": "m", "score": 1}]}]},
    "langfuse": {"id": 1, "name": "n", "input": {"q": "q"}, "output": CALL, "scores": [{"name": "m", "value": 1}]},
    "preference": {"prompt": "q", "chosen": MESSAGES, "rejected": "b"},
    "ragas": {"user_input": MESSAGES, "m": 1},
    "api-log": {"request": {"messages": MESSAGES[:1]}, "response": {"choices": [{"message": CALL}]}, "reward": 1},
    "mt-bench": {"question_id": 1, "turn": 1, "question": "q", "answer": "a", "score": 5},
    "flat": {"prompt_id": 1, "prompt": "q", "response": "a", "reward": 1, "system": "s", "judge_score": 0.5},
    "openai-chat": {"messages": [*MESSAGES, CALL], "reward": 1},
    "openai-batch": {"custom_id": "1", "response": {"status_code": 200, "body": {"choices": [{"message": CALL}]}}},
    "trl": {"prompt": MESSAGES[:1], "completion": MESSAGES[1:], "length": 1.0, "advantage": 0.0},
    "promptfoo": {"results": {"results": [RESULT | {"response": {"output": "a"}, "failureReason": 0}]}},
    "inspect": {"eval": {"task": "t", "model": "m"}, "samples": [SAMPLE | {"attachments": {}, "epoch": 1}]},
    "lm-eval": {"doc_id": 1, "arguments": {"gen_args_0": {"arg_0": "q"}}, "resps": [["a"]], "metrics": ["m"], "m": 1},
    "tau-bench": {"task_id": 1, "reward": 1, "info": {"task": {"instruction": "q"}}, "traj": [*MESSAGES, CALL]},
    "label-studio": {
        "data": {"prompt": "q", "response": "a"},
        "annotations": [{"completed_by": {"id": 1}, "result": [{"from_name": "m", "value": {"choices": ["yes"]}}]}],
    },
    "cje": {"prompt": "q", "response": "a", "metadata": {"prompt_id": 1, "oracle_label": 1}},
}
FRAME = pd.DataFrame({"prompt": ["q", "r"], "response": ["a", 'b, "c"'], "reward": [0.5, 1]})

texts = st.text(st.characters(), max_size=6) | st.sampled_from(["80%", "1,5", "[", "[{}]", "\ud83d", "attachment://x"])
keys = st.sampled_from(["role", "content", "type", "text", "value", "prompt", "Prompt", "results"]) | texts
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def survives(write):
    parser = argparse.ArgumentParser()  # made once: for all commands, that takes longer than reading these files
    validate.add_parser(parser.add_subparsers())
    other = write("other.jsonl", [VALID["flat"], VALID["flat"] | {"prompt_id": 2, "prompt": "r"}])

    def survives(data, format=None):
        path = str(write("any", data))
        for arguments in (
            [path, "--json", *(["--format", format] if format else [])],
            [str(other), path, *(["--candidate-format", format] if format else [])],
        ):
            with suppress(InputError):
                assert validate.run(parser.parse_args(["validate", *arguments])) == 0

    return survives


def damaged(value, draw):
    """The value with one part, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 4)) == 0:
        return draw(values)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = damaged(value[key], draw)
    return copy


@pytest.mark.parametrize("format", FORMATS)
@settings(seeded, max_examples=80)
@given(data=st.data())
def test_any_field_may_hold_anything(survives, format, data):
    records = [damaged(VALID[format], data.draw), *data.draw(st.sampled_from([[], [VALID[format]]]))]
    survives("\n".join(map(json.dumps, records)), data.draw(st.sampled_from([None, format])))


@pytest.mark.parametrize("writer", ["to_csv", "to_json", "to_parquet", "to_excel"])
@settings(seeded, max_examples=60)
@given(at=st.integers(0, 2**20), cut=st.sampled_from([0, 1, 1, 5, 10**6]), insert=st.binary(max_size=2))
def test_any_byte_may_be_damaged(survives, writer, at, cut, insert):
    getattr(FRAME, writer)(buffer := io.BytesIO())
    data = buffer.getvalue()
    start = at % len(data)
    survives(data[:start] + insert + data[start + cut :])


@settings(seeded, max_examples=150)
@given(st.sampled_from(["", "prompt,response,reward\n"]), st.text(',;\t"\n\r \x00[{a1.%', max_size=30))
def test_any_text(survives, header, text):
    survives(header + text)


@settings(seeded, max_examples=60)
@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_csv_and_jsonl_agree_on_any_response(write, responses, separator):
    rows = [{"prompt": "q", "response": response, "reward": 1} for response in responses]
    table = pd.DataFrame(rows).to_csv(sep=separator, index=False, lineterminator="\r\n")
    from_csv, from_json = read_log(write("log.csv", table)), read_log(write("log.jsonl", rows))
    assert [row.response for row in from_csv.rows] == [row.response for row in from_json.rows]
