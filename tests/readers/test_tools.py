"""The exports of tracing and evaluation tools, read with no flags, and the rows that they mark as void."""

import json

import pandas as pd
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.readers.aligning import matched_prompts
from pfn_ope_hf.readers.log import Layout, read_log
from pfn_ope_hf.readers.marks import Meaning
from pfn_ope_hf.readers.sources import Sources, read_sources

SEARCHED = 'search({"q": 1})\na'


def content(log):
    return [(row.prompt, row.response, row.rewards) for row in log.rows]


def left_out(log):
    return [row.place for row in log.left_out]


def codes(log):
    return [warning.split(":")[0] for warning in log.warnings]


@pytest.fixture(params=["jsonl", "csv", "xlsx"])
def table(request, write, tmp_path):
    """Saves rows as they are, or as pandas does."""

    def table(rows, name="log"):
        path = tmp_path / f"{name}.{request.param}"
        if request.param == "jsonl":
            return write(path.name, rows)
        {"csv": pd.DataFrame.to_csv, "xlsx": pd.DataFrame.to_excel}[request.param](pd.DataFrame(rows), path)
        return path

    return table


@pytest.fixture
def scored(write):
    return read_log(write("scored.jsonl", [{"prompt_id": 1, "prompt": "q", "response": "a", "score": 1}]))


def test_langfuse_export(table):
    def trace(id, given, returned, helpful):
        return {"id": id, "name": "app", "input": given, "output": returned, "tags": ["1"], "helpful": helpful}

    traces = [
        trace("t1", [{"role": "user", "content": "q"}], {"role": "assistant", "content": "a"}, [0.9]),
        trace("t2", {"args": [], "kwargs": {"question": "r"}}, {"answer": "b", "sources": [1]}, [0, 1]),
        trace("t3", {"text": "s", "into": "French"}, {"label": "c"}, None),
    ]
    logged, new = table(traces), table([row | {"helpful": None, "id": row["id"] + "x"} for row in traces], "new")
    (old, new), _ = read_sources(Sources(logged, [new]))
    assert content(old) == [
        ("q", "a", {"helpful": 0.9}),
        ("r", "b", {"helpful": 0.5}),
        ("into: French\ntext: s", '{"label": "c"}', {}),
    ]
    assert (matched_prompts(new), old.warnings) == (3, [])


def test_langfuse_api(write):
    scores = [{"name": "thumb", "dataType": "CATEGORICAL", "value": 0, "stringValue": "up"}]
    steps = [{"type": "TOOL", "name": "search", "input": {"q": 1}}]
    trace = {"id": "t", "htmlPath": "/", "input": "q", "output": "a", "scores": scores, "observations": steps}
    log = read_log(write("log.json", {"data": [trace, trace | {"level": "ERROR"}], "meta": {"page": 1}}))
    assert (content(log), left_out(log)) == ([("q", SEARCHED, {"thumb": 1})], ["item 2"])


def test_deepeval(write):
    tools = [{"name": "search", "inputParameters": {"q": 1}, "output": "x"}]
    good, broken = {"name": "Helpful", "score": 0.5}, {"name": "Helpful", "score": 0, "error": "timeout"}
    cases = [
        {"input": "q", "actualOutput": "a", "toolsCalled": tools, "metricsData": [good]},
        {"input": "r", "actualOutput": "b", "metricsData": [broken]},
        {"input": "s", "actualOutput": "c", "metricsData": [broken, {"name": "Tone", "score": 1}]},
    ]
    turns = [{"role": "user", "content": "t"}, {"role": "assistant", "content": "a", "toolsCalled": tools}]
    run = {"testCases": cases, "conversationalTestCases": [{"turns": turns, "metricsData": [good]}]}
    log = read_log(path := write("run.json", {"testRunData": run}))
    assert content(log) == [
        ("q", SEARCHED, {"Helpful": 0.5}),
        ("s", "c", {"Tone": 1}),
        ("t", SEARCHED, {"Helpful": 0.5}),
    ]
    assert (left_out(log), codes(log)) == (["test case 2"], ["scorer_failed"])
    assert ("r", "b", {}) in content(read_log(path, scored=log))  # a candidate's answer needs no label


def test_ragas(table):
    row = {"user_input": "q", "retrieved_contexts": ["c"], "response": "a", "reference": "7", "faithfulness": 0.5}
    log = read_log(table([row, row | {"faithfulness": None}]))
    assert (log.format, content(log), len(log.left_out)) == ("ragas", [("q", "a", {"faithfulness": 0.5})], 1)
    turns = [
        {"content": "q", "type": "human"},
        {"content": "", "type": "ai", "tool_calls": [{"name": "search", "args": {"q": 1}}]},
        {"content": "x", "type": "tool"},
        {"content": "a", "type": "ai"},
    ]
    assert content(read_log(table([{"user_input": turns, "goal": 1.0}]))) == [("q", SEARCHED, {"goal": 1})]


def test_mlflow_traces(write, table):
    def span(name, parent, **attributes):
        encoded = {f"mlflow.{key}": json.dumps(value) for key, value in attributes.items()}
        return {"name": name, "parent_span_id": parent, "attributes": encoded}

    def feedback(valid=True, **given):
        return {"assessment_name": "good", "feedback": given, "valid": valid}

    spans = [span("search", "1", spanType="TOOL", spanInputs={"q": 1})]
    spans.append(span("app", None, spanInputs={"question": "q"}, spanOutputs="a"))
    expected = {"assessment_name": "answer", "expectation": {"value": 3}}
    infos = [
        {"trace_id": "1", "state": "OK", "assessments": [feedback(False, value="no"), feedback(value="yes"), expected]},
        {"trace_id": "2", "state": "OK", "assessments": [feedback(value=None, error={"error_code": "SCORER_ERROR"})]},
        {"trace_id": "3", "state": "ERROR", "assessments": [feedback(value="no")]},
    ]
    traces = write("traces.jsonl", [{"info": info, "data": {"spans": spans}} for info in infos])
    rows = table([info | {"request": {"question": "q"}, "response": "a", "spans": spans} for info in infos])
    for log in (read_log(traces), read_log(rows)):
        assert (content(log), len(log.left_out)) == ([("q", SEARCHED, {"good": 1})], 2)


def test_mlflow_evaluation_table(write):
    columns = ["inputs", "outputs", "token_count", "relevance/v1/score", "relevance/v1/justification"]
    log = read_log(write("eval_results_table.json", {"columns": columns, "data": [["q", "a", 9, 4, "Fine"]]}))
    assert (log.format, content(log)) == ("mlflow", [("q", "a", {"relevance/v1/score": 4})])


def otel_spans():
    def span(trace, id, attributes, parent="root", code="UNSET"):
        encoded = {name: value if isinstance(value, str | int) else json.dumps(value) for name, value in attributes}
        context = {"trace_id": trace, "span_id": id}
        return {"context": context, "parent_id": parent, "status": {"status_code": code}, "attributes": encoded}

    def chat(asked, answered):
        return [("gen_ai.input.messages", asked), ("gen_ai.output.messages", answered)]

    user = {"role": "user", "parts": [{"type": "text", "content": "q"}]}
    call = {"role": "assistant", "parts": [{"type": "tool_call", "name": "search", "arguments": {"q": 1}}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "response": "x"}]}
    answer = {"role": "assistant", "parts": [{"type": "text", "content": "a"}]}
    score = [("gen_ai.evaluation.name", "good"), ("gen_ai.evaluation.score.value", 1)]
    return [
        span("steps", "1", chat([user], [call])),
        span("steps", "2", chat([user, call, result], [])[:1], code="ERROR"),
        span("steps", "3", chat([user, call, result], [answer])),
        span("steps", "root", score, parent=None),
        span("agent", "4", chat([user], [call])),
        span("agent", "5", chat([user, call, result], [answer])),
        span("agent", "root", [*chat([user], [answer]), ("gen_ai.operation.name", "invoke_agent"), *score], None),
        span("failed", "6", chat([user], [])[:1], code="ERROR"),
        span("no content", "7", [("gen_ai.operation.name", "chat")]),
    ]


def test_the_spans_of_a_trace_are_one_response(table):
    log = read_log(table(otel_spans()))
    assert (log.format, content(log), len(log.left_out)) == ("otel", [("q", SEARCHED, {"good": 1})] * 2, 2)


def test_a_table_of_spans_may_end_with_an_unnamed_column(write):
    spans = pd.DataFrame(otel_spans()).assign(**{"": "seen"})
    assert content(read_log(write("spans.csv", spans.to_csv(index=False)))) == [("q", SEARCHED, {"good": 1})] * 2


def test_otlp(write):
    def encoded(span):
        values = {str: "stringValue", int: "intValue"}
        attributes = [{"key": k, "value": {values[type(v)]: str(v)}} for k, v in span["attributes"].items()]
        ids = {"traceId": span["context"]["trace_id"], "spanId": span["context"]["span_id"]}
        code = 2 if span["status"]["status_code"] == "ERROR" else 0
        return ids | {"parentSpanId": span["parent_id"], "status": {"code": code}, "attributes": attributes}

    batches = [{"resourceSpans": [{"scopeSpans": [{"spans": [encoded(span)]}]}]} for span in otel_spans()]
    log = read_log(write("otlp.jsonl", batches))
    assert (content(log), left_out(log)) == ([("q", SEARCHED, {"good": 1})] * 2, ["line 8, span 1", "line 9, span 1"])


def test_anthropic_batch(table, scored):
    def succeeded(*parts):
        return {"type": "succeeded", "message": {"type": "message", "role": "assistant", "content": list(parts)}}

    results = [succeeded({"type": "text", "text": "a"}), succeeded({"type": "thinking"}), {"type": "expired"}]
    log = read_log(table([{"custom_id": n, "result": result} for n, result in enumerate(results)]), scored=scored)
    assert ([(row.id, row.response) for row in log.rows], len(log.left_out)) == ([("0", "a"), ("1", "")], 1)


def test_openai_batch_keeps_every_choice_and_every_non_answer(write, scored):
    bodies = [
        {"status": "incomplete", "output": [{"type": "reasoning"}]},
        {"choices": [{"text": "a"}, {"text": "b"}]},
        {"status": "failed", "output": []},
    ]
    lines = [{"custom_id": n, "response": {"status_code": 200, "body": body}} for n, body in enumerate(bodies)]
    log = read_log(write("batch.jsonl", lines), scored=scored)
    assert ([row.response for row in log.rows], left_out(log)) == (["", "a", "b"], ["line 3"])


def test_promptfoo_csv(write):
    text = (
        "Description,x,[old] Say {{x}},Status,Score,Grader Reason,[new] Say {{x}},Status,Score,Grader Reason\n"
        "first,q,'- a,PASS,1.00,Fine,b,FAIL,0.25,Too short\n"
        ",r,,ERROR,0.00,,b,PASS,1.00,No assertions\n"
        ",s,a,FAIL,0.00,API error: 500,b,FAIL,0.00,The judge timed out\n"
    )
    path = write("out.csv", text)
    for saved in (path, write("again.csv", pd.read_csv(path).to_csv())):
        with pytest.raises(InputError, match=r"line 4.*--error-means"):
            read_log(saved)
        log = read_log(saved, Layout(error_means=Meaning.NOTHING))
        assert [(row.system, row.prompt, row.response, row.rewards) for row in log.rows] == [
            ("old", "Say q", "- a", {"score": 1}),
            ("new", "Say q", "b", {"score": 0.25}),
            ("new", "Say r", "b", {}),
            ("new", "Say s", "b", {"score": 0}),
        ]
        assert (left_out(log), codes(log)) == (["line 3", "line 4"], ["suspect_scores"])


def test_promptfoo_csv_with_all_in_one_cell(write):
    path = write("out.csv", 'x,[p] Named\nq,"[FAIL] (0.50, tone: 1.00)\n\n(1) a\n\nFail Reason: no"\nr,[ERROR] down\n')
    log = read_log(path, Layout(rewards=("score", "namedScores.tone")))
    assert (content(log), len(log.left_out)) == ([("q", "(1) a", {"score": 0.5, "namedScores.tone": 1})], 1)


def test_promptfoo_with_a_placeholder_run_time_variables_and_a_broken_grader(write):
    def result(topic, run, grading):
        fields = {"provider": {"id": "p"}, "prompt": {"raw": "unused"}, "response": {"output": "a"}, "score": 0}
        return fields | {"vars": {"topic": topic, "__evalId": run}, "gradingResult": grading, "failureReason": 1}

    broken = {"componentResults": [{"componentResults": [{"metadata": {"graderError": True}}]}]}
    old, new = (write(run, [result("q", run, {}), result("r", run, broken)]) for run in ("old", "new"))
    (old, new), _ = read_sources(Sources(old, [new]))
    assert (content(old), left_out(old), new.joined_on) == ([("q", "a", {"score": 0})], ["line 2"], "id")


def test_inspects_agents_and_void_samples(write):
    def sample(id, score, **more):
        return {"id": id, "input": "q", "output": {"completion": "a"}, "scores": {"match": score}, **more}

    call = {"role": "assistant", "content": "", "tool_calls": [{"function": "search", "arguments": {"q": 1}}]}
    messages = [{"role": "user", "content": "q"}, call, {"role": "tool", "content": "x"}]
    samples = [
        sample(1, {"value": "C"}, messages=[*messages, {"role": "assistant", "content": "a"}]),
        sample(2, {"value": "I", "reason": "refusal"}, messages=messages),
        sample(3, {"value": "C"}, invalidation={"author": "Ann"}),
        sample(4, {"value": 0, "reason": "grader_failed"}),
        sample(5, {"value": float("nan")}),
    ]
    log = read_log(write("log.json", {"eval": {"task": "t"}, "samples": samples}))
    assert (content(log), len(log.left_out)) == ([("q", SEARCHED, {"match": 1}), ("q", SEARCHED, {"match": 0})], 3)


def test_lm_evals_repeats_are_all_used(write):
    sample = {"doc_id": 0, "arguments": [["q"]], "resps": [["a", "b", "b"]], "exact_match": 1}
    log = read_log(write("samples.jsonl", [sample]))
    assert ([row.response for row in log.rows], codes(log)) == (["a", "b", "b"], ["suspect_scores"])


@pytest.mark.parametrize(
    ("scores", "warned"),
    [([-1, 3, 9], True), ([-999, 0, 1], True), ([-1, *[0, 1] * 5], True), ([-1, 0, 1], False), ([-1, -2, 5], False)],
)
def test_a_likely_sentinel_is_named_and_can_be_made_void(write, scores, warned):
    path = write("log.jsonl", [{"prompt": f"q{n}", "response": "a", "score": s} for n, s in enumerate(scores)])
    warnings = read_log(path).warnings
    assert [w.startswith("suspect_scores: in 1 row of") and "(line 1)" in w for w in warnings] == [True] * warned
    assert left_out(read_log(path, Layout(void_scores=(scores[0],)))) == ["line 1"]


@pytest.mark.parametrize("no_rating", [-1, "-1.0", "-1,0", "\N{MINUS SIGN}1"])
def test_mt_benchs_sentinel_is_void(table, no_rating):
    judgment = {"question_id": 1, "turn": 1, "question": "q", "answer": "a"}
    log = read_log(table([judgment | {"score": score} for score in (no_rating, 7)]))
    assert ([row.rewards for row in log.rows], len(log.left_out)) == ([{"score": 7}], 1)


@pytest.mark.parametrize(
    "pair",
    [
        lambda side: {"prompt": "q", "chosen": side("a"), "rejected": side("b")},
        lambda side: {
            name: [{"role": "user", "content": "q"}, {"role": "assistant", "content": text}]
            for name, text in (("chosen", "a"), ("rejected", "b"))
        },
        lambda side: {"chosen": "\n\nHuman: q\n\nAssistant: a", "rejected": "\n\nHuman: q\n\nAssistant: b"},
    ],
    ids=["with a prompt", "whole conversations", "transcripts"],
)
@pytest.mark.parametrize("side", [str, lambda text: [{"role": "assistant", "content": text}]], ids=["text", "messages"])
def test_a_preference_pair_is_two_rows(table, pair, side):
    path = table([pair(side) | {"score_chosen": 8, "score_rejected": 3}] * 2)
    assert content(read_log(path)) == [("q", "a", {"reward": 1}), ("q", "b", {"reward": 0})] * 2
    assert [row.rewards["score"] for row in read_log(path, Layout(rewards=("score",))).rows] == [8, 3] * 2


def test_a_named_response_column_is_read_as_it_was_without_the_tools_reader(write):
    path = write("pairs.csv", "prompt,chosen,rejected,score_chosen\nq,a,b,8\n")
    log = read_log(path, Layout(columns={"response": "chosen"}, rewards=("score_chosen",)))
    assert content(log) == [("q", "a", {"score_chosen": 8})]


def test_thumbs_are_found_in_a_column_of_feedback(table):
    log = read_log(table([{"prompt": "q", "response": "a", "feedback": thumb} for thumb in ("👍", None, "down")]))
    assert [row.rewards for row in log.rows] == [{"feedback": 1}, {}, {"feedback": 0}]


def test_an_unknown_nested_file_is_told_its_likely_paths(write):
    item = {"case": {"user_query": "q", "tag": "x"}, "run": {"replies": [{"result": "a"}]}, "judge": {"grade": 3}}
    path = write("run.json", {"version": 1, "report": {"items": [item, item]}})
    likely = "'case.user_query' for --prompt-column; 'run.replies.0.result' for --response-column; 'judge.grade' for"
    with pytest.raises(InputError, match=f"The likely paths are {likely}"):
        read_log(path)
    columns = {"prompt": "case.user_query", "response": "run.replies.0.result"}
    assert content(read_log(path, Layout(columns=columns, rewards=("judge.grade",))))[0] == (
        "q",
        "a",
        {"judge.grade": 3},
    )
    with pytest.raises(InputError, match="rows could be at any of the paths 'old', 'new'"):
        read_log(write("two.json", {"version": 1, "old": [item], "new": [item]}))
