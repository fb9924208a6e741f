"""The converters of references, scores and pairwise verdicts, on a few invented records in their sources' formats."""

import io
import sqlite3
from contextlib import closing

import pandas as pd

from pfn_ope_hf.pools.corpus.converters.agents import PLANBENCH_PROMPTS
from pfn_ope_hf.pools.corpus.rows import Score, short_hash


def test_a_references_id_is_a_field_its_hash_or_its_place(converted):
    assert converted("theoremqa.references", {"a": [{"id": 7, "answer": [1]}]}) == [("7", [1])]
    assert converted("shaberi.references", {"a": ({"Question": "Q"},)}) == [(short_hash("Q"), None)]
    assert converted("mts_clinical.references", {"a": "Reference Summary\nA\nB\n"}) == [("0", "A"), ("1", "B")]


def test_a_reference_is_cut_out_of_what_the_judge_saw(converted):
    seen = "Q\n[The Start of Reference Answer]\nA\nB\n[The End of Reference Answer]\nC"
    verdicts = ({"question_id": 1, "user_prompt": seen}, {"question_id": 2, "user_prompt": "Q"})
    assert converted("arena_bench.references", {"a": verdicts}) == [(2, ""), (1, "A\nB")]


def test_a_right_option_comes_with_its_text(converted):
    cases = 'problem_id,correct_answer,problem\n1,B,"Q\n  A: no\n  B: yes"\n2,C,Q\n'
    found = converted("reflection_variants.references", {"m - baseline - exam.csv": cases})
    assert found == [("exam-1", "B: yes"), ("exam-2", "C")]


def test_a_plan_is_put_into_words(converted):
    plans = {"instances": [{"instance_id": 1, "ground_truth_plan": "(pick-up b)\n(stack b a)\n"}]}
    words = "pick up the blue block\nstack the blue block on top of the red block"
    assert converted("planbench_blocks.references", {PLANBENCH_PROMPTS: plans}) == [(1, words)]


def test_a_fix_is_its_changed_lines_without_comments_or_spacing(converted):
    files = {
        "j/buggy/SUM.java": "package buggy;\nint a=1;\nreturn a;",
        "j/correct/SUM.java": "int a = 1;\n// b\n  return -a;",
    }
    assert converted("repair_humaneval_java.references", files) == [("SUM", "return -a;")]


def test_a_fix_is_what_the_hunk_nearest_the_bug_removes(converted):
    hunks = "@@ -1,2 +1,2 @@\n-far();\n+x();\n@@ -40,2 +40,2 @@\n-  near();\n+y();\n"
    patch = f"+++ b/src/Sum.java\n{hunks}--- a/src/Other.java\n+++ b/src/Other.java\n@@ -1 +42 @@\n-other();\n"
    bugs = ["Toy_1_src/Sum.java_45-46", "Toy_2_src/Sum.java_1-2"]
    found = converted("repair_defects4j.references", {"projects/Toy/patches/1.src.patch": patch}, bugs)
    assert found == [(bugs[0], "near();")]


def test_a_system_that_is_not_among_a_tasks_solvers_failed_it(converted):
    files = {"example": "example_id,models\nt,['20240102_a']\n", "model": "model\n20240102_a\n20250304_b\n"}
    expected = [Score("t", "20240102_a", 1, "2024-01-02"), Score("t", "20250304_b", 0, "2025-03-04")]
    assert converted("swebench_lite", files) == expected


def test_openhands_counts_a_task_without_a_verdict_as_failed(converted):
    files = {f"{folder}/metadata.json": {"release_date": "D"} for folder in ("other/s/m", "results/m")}
    files["other/s/m/instance_results/gaia.json"] = {"t": {"resolved": True, "cost": 0}}
    files["results/m/instance_results/gaia.json"] = {}
    assert converted("openhands_gaia", files) == [Score("t", "s:m", 1, "D"), Score("t", "m", 0, "D")]


def test_hal_dates_a_system_by_its_first_run(converted):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table parsed_results (agent_name, date, successful_tasks, failed_tasks)")
        database.execute("insert into parsed_results values ('m', '2', '[7]', '[]'), ('m', '1', '[]', '[7]')")
        files = {"gaia.db": database.serialize()}
    assert converted("hal_gaia", files) == [Score("7", "m", 1, "1"), Score("7", "m", 0, "1")]


def test_terminal_bench_makes_shuffled_trials_of_a_tally(converted):
    files = {
        "data/terminalbench/responses.jsonl": (),
        "data/terminalbench/tasks.jsonl": ({"task_id": "t", "problem_statement": "Q"},),
        "data/terminalbench/meta.json": {
            "results": [{"detail_url": "board/2.0/m", "agent_org": "D", "task_results": {"t": "2/5"}}]
        },
    }
    assert converted("terminalbench2_trials", files) == [
        Score("t", "m", won, "D", prompt="Q") for won in (0, 1, 1, 0, 0)
    ]


def test_relevance_compares_the_readable_labels_with_the_assessors(converted):
    files = {"data/qrels/a": "q 0 a 3\nq 0 b 1\n", "J/binary/m_binary_dl21_1.txt": "q 0 a 1\nq 0 b no\nq 0 c 1\n"}
    files["J/graded/m_graded_dl21_2.txt"] = "q 0 a 0\nq 0 b 1\n"
    expected = [Score("q:a", "m/prompt01", 1), Score("q:a", "m/prompt02", 0), Score("q:b", "m/prompt02", 1)]
    assert converted("relevance_prompts_open", files) == expected


def test_tulu_keeps_an_annotators_last_verdict(converted):
    shown = {"prompt": "Q", "model_a": "m", "completion_a": "A", "model_b": "n", "completion_b": "None"}
    verdicts = {"timestamp": [2, 1], "preference": ["b-is-better", "tie"], "instance_index": 0, "evaluator": "e"}
    pd.DataFrame(shown | verdicts).to_excel(workbook := io.BytesIO())
    assert converted("tulu_human", {"a.xlsx": workbook.getvalue()}) == [(short_hash("Q"), *shown.values(), 0)]


def test_cherry_leaves_out_unread_marks_and_repeated_prompts(converted):
    row = {"instruction": "Q", "Answer1": "A", "Answer2": "B", "scores": "[-1, -1]", "scores_reverse": "[8, 7]"}
    files = {"e/test_data/a": ({"instances": [{"input": "I"}]},) * 2, "l/sinstruct_wrap_reviews": {"data": [row, row]}}
    (verdict,) = converted("cherry_gpt4", files)
    assert verdict[1:] == ("Q\n\nI", "alpaca", "B", "cherry_alpaca_5_percent", "A", 1)
