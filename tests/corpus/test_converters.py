"""The converters that do more than rename fields, on a few invented records in their sources' formats."""

import csv
import io
import json
from zipfile import ZipFile

import pytest

from pfn_ope_hf.pools.corpus.recipe import read_recipes

RECIPES = read_recipes()


@pytest.fixture
def convert(converted):
    """Gives the rows without their ids."""
    return lambda name, files: [row[1:] for row in converted(name, files)]


def as_csv(*records):
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "system", "response", "truth", "correct"),
    [
        ("zeroeval_gsm", "m", 'So: {"why": "a\nb", "answer": "$1,200 a day"} Done.', "1200", True),
        ("zeroeval_gsm", "m", '{"why": "a "b"", "answer": "3/4"}', "0.75", True),
        ("zeroeval_gsm", "m", '{"answer": "many"}', "none", False),
        ("zeroeval_gsm", "m", r"It is \boxed{7}", "7", False),
        ("zeroeval_gsm", "Llama-3.1-8B", r"It is \boxed{7}", "7", True),
        ("zeroeval_crux", "m", '{"answer": "ab"}', "'ab'", True),
        ("zeroeval_crux", "m", '{"answer": "1.0"}', "1", False),
    ],
)
def test_zeroeval_grades_the_final_answer(convert, name, system, response, truth, correct):
    records = [{"id": 1, "chat_history": ["Q"], "output": [response], "answer": truth}]
    assert convert(name, {f"runs/{system}.json": records}) == [("Q", system, response, {"correct": correct})]


def test_evouna_leaves_out_improper_and_repeated_questions_and_gaps(convert):
    gaps = {f"{kind}_{s}": None for kind in ("answer", "judge") for s in ("gpt35", "chatgpt", "gpt4", "newbing")}
    record = gaps | {"question": "Q", "improper": False, "answer_fid": "A", "judge_fid": False}
    files = {"EVOUNA/NQ.json": [record, record, record | {"question": "R", "improper": True}]}
    assert convert("evouna_nq", files) == [("Q", "fid", "A", {"correct": False})]


def test_gsm8k_has_four_systems(convert):
    systems = [f"{size}_{kind}" for size in ("6b", "175b") for kind in ("finetuning", "verification")]
    record = {"question": "Q"} | {system: {"solution": "A", "is_correct": "175b" in system} for system in systems}
    rows = convert("gsm8k_openai", {"grade_school_math/data/example_model_solutions.jsonl": (record,)})
    assert rows == [("Q", system, "A", {"correct": "175b" in system}) for system in systems]


def test_arena_bench_takes_the_response_that_the_judge_saw(convert):
    seen = "Rate it.\n[The Start of Assistant's Answer]\nA\u2028B\n[The End of Assistant's Answer]"
    files = {
        "data/arena-bench-v1/question.jsonl": ({"question_id": "q", "turns": ["Q"]},),
        "data/model_judgment/m.jsonl": ({"question_id": "q", "model": "lab/m", "user_prompt": seen, "score": 7},),
    }
    assert convert("arena_bench", files) == [("Q", "m", "A\u2028B", {"judge": 7})]


def test_cje_finds_the_stronger_judge_in_both_places(convert):
    record = {"prompt_id": "q", "prompt": "Q", "response": "A", "judge_score": 0.5}
    files = {
        "examples/arena_sample/fresh_draws/base_responses.jsonl": (record | {"oracle_label": 0.25},),
        "examples/arena_sample/fresh_draws/clone_responses.jsonl": (record, record | {"prompt_id": "r"}),
        "examples/arena_sample/probe_slice/clone_probe.jsonl": ({"prompt_id": "r", "oracle_label": 1.0},),
    }
    found = [(system, rewards["oracle"]) for _, system, _, rewards in convert("cje_arena", files)]
    assert found == [("base", 0.25), ("clone", None), ("clone", 1.0)]


def test_wildbench_drops_a_score_of_another_text(convert):
    def verdicts(*texts, score):
        return [{"session_id": str(at), "model_output": text, "score": score} for at, text in enumerate(texts)]

    files = {
        "x/eval=gpt-4-turbo-2024-04-09/m.json": verdicts("A ", "B", score="8"),
        "x/eval=gpt-4o-2024-05-13/m.json": verdicts("A", "C", score=6),
    }
    rows = [("", "m", "A", {"gpt4_turbo": 8, "gpt4o": 6}), ("", "m", "B", {"gpt4_turbo": 8})]
    assert convert("wildbench", files) == rows


def test_shaberi_drops_rare_prompts_and_grades_off_the_scale(convert):
    record = {"Question": "Q", "ModelAnswer": None, "score": 4}
    files = {
        "x/judge_llmjudge-tulu405/b/m.json": (record, record | {"score": 6}, record | {"Question": "rare"}),
        "x/judge_llmjudge-tulu405/b/n.json": (record | {"score": 85},),
    }
    assert convert("shaberi", files) == [("Q", "m", "", {"tulu": 5}), ("Q", "n", "", {})]


def test_mapcoder_joins_the_extended_tests(convert):
    record = {"task_id": "t", "prompt": "Q", "responses": ["plan", "code"], "is_solved": True}
    other = {"name": "t", "prompt": "Q", "solution": "pass", "is_solved": False}
    files = {
        "x/MBPP/ChatGPT-CoT-1.jsonl": (record,),
        "x/MBPP/GPT4-MBPP_simple_1.jsonl": f"stray/path{json.dumps(other)}\n",
        "x/MBPPET/ChatGPT-CoT-1.jsonl": (record | {"is_solved": False},),
    }
    assert convert("mbpp", files) == [
        ("Q", "chatgpt/cot", "code", {"solved": True, "extended": False}),
        ("Q", "gpt-4/direct", "pass", {"solved": False, "extended": None}),
    ]


def test_bfcl_takes_prompts_from_any_systems_failures(convert):
    def failure(line):
        return {"id": line, "prompt": {"id": f"java_{line}", "function": {"name": "é"}, "question": f"Q{line}"}}

    results = ({"id": "java_1", "result": "f()"}, {"id": "java_2", "result": [{"f": "{}"}]})
    files = {
        "day/result/m/gorilla_openfunctions_v1_test_java_result.json": results,
        "day/score/m/java_score.json": ({"accuracy": 0.5}, failure(2)),
        "day/score/other/java_score.json": ({"accuracy": 0.5}, failure(1)),
    }
    assert convert("bfcl_other", files) == [
        ('Functions: {"name": "é"}\n\nQuestion: Q1', "m", "f()", {"correct": True}),
        ('Functions: {"name": "é"}\n\nQuestion: Q2', "m", '[{"f": "{}"}]', {"correct": False}),
    ]


def test_seeda_counts_a_tie_as_half_and_only_whole_rankings(convert):
    whole = '<ranking-item src-id="2"><t system="a b" rank="1"/><t system="INPUT" rank="2"/></ranking-item>'
    partial = '<ranking-item src-id="2"><t system="INPUT" rank="1"/><t system="a" rank="2"/></ranking-item>'
    files = {f"outputs/all/{system}.txt": f"first\n{system} text\n" for system in ("INPUT", "a", "b")}
    files |= {"data/judgments_sent.xml": f"<r>{whole}{partial}</r>", "data/judgments_edit.xml": "<r/>"}
    shares = {"a": 0.75, "b": 0.75, "INPUT": 0}
    assert convert("seeda", files) == [("INPUT text", s, f"{s} text", {"sentence": shares[s]}) for s in shares]


def test_summeval_keeps_the_experts_and_the_crowd_apart(convert):
    def raters(*scores):
        return [dict.fromkeys(["relevance", "coherence", "consistency", "fluency"], score) for score in scores]

    record = {"id": "q", "text": "Q", "model_id": "M1", "decoded": "A"}
    record |= {"expert_annotations": raters(1, 2), "turker_annotations": raters(5)}
    ((*texts, rewards),) = convert("summeval", {"M1.jsonl": (record,)})
    assert (texts, rewards["fluency"], rewards["crowd_fluency"]) == (["Q", "M1", "A"], 1.5, 5)


def test_newsroom_names_systems_by_their_order(convert):
    ratings = {"Fluency": {"individual_human_scores": [2, 5]}}
    record = {"instance": "### Generated Summary\nA\n### Source Article\nQ\n", "annotations": ratings}
    rows = convert("newsroom", {"data/newsroom/newsroom.json": {"instances": [record] * 8}})
    assert rows[0] == rows[7] == ("Q", "abstractive", "A", {"fluency": 3.5})
    assert rows[6][1] == "textrank"


def test_topical_chat_puts_the_fact_before_the_dialogue(convert):
    record = {"context": "F ", "source": "D\n", "system_id": "m", "system_output": " A", "scores": {"overall": 2}}
    rows = convert("topical_chat", {"reproduce/data/dialogue/topical_chat.json": [record]})
    assert rows == [("Fact: F\n\nDialogue:\nD", "m", "A", {"overall": 2})]


def test_simpeval_averages_only_the_raw_ratings(convert):
    text = 'original_id,original,system,processed_generation,rating_1,rating_2,rating_1_z\n0,"Q, R",m,NA,10,20,3\n'
    assert convert("simpeval", {"data/simpeval_past.csv": text}) == [("Q, R", "m", "NA", {"overall": 15})]


def test_webnlg_reads_triples_and_skips_unrated_texts(convert):
    rating = dict.fromkeys(["Correctness", "DataCoverage", "Relevance", "Fluency", "TextStructure"], 60)
    table = "".join(f'<td class="c">{cell}</td>' for cell in "abcdef")
    files = {
        "evaluation/human-evaluation/amt-scripts/data/en/tables/tables_xml.json": {"2": table},
        "evaluation/human-evaluation/results/en/m/primary.json": {"1": {}, "2": {"worker": rating}},
        "submissions/rdf2text/en/m/primary.en": "first\nsecond\r\n",
    }
    rewards = {aspect.lower(): 60 for aspect in rating}
    assert convert("webnlg", files) == [("a | b | c\nd | e | f", "m", "second", rewards)]


def test_mqm_sums_each_raters_penalties_and_averages_the_raters(convert):
    errors = [
        "r\tAccuracy/Omission\tMajor",
        "r\tFluency/Punctuation\tMinor",
        "r\tStyle\tMinor",
        "s\tNo-error\tNo-error",
    ]
    text = "system\tseg_id\tsource\ttarget\trater\tcategory\tseverity\n"
    text += "".join(f'm\t1\t"Q\t<v>A</v> B\t{error}\n' for error in errors)
    rewards = pytest.approx({"mqm": -3.05, "accuracy": -2.5, "fluency": -0.05})
    assert convert("mqm_ted_ende", {"errors.tsv": text}) == [('"Q', "m", "A B", rewards)]


def test_wmt24_averages_the_real_ratings_of_czech(convert):
    real = ["TGT,eng,ces,80,news", "TGT,eng,ces,90,news"]
    others = ["BAD,eng,ces,0,news", "TGT,eng,deu,0,news", "TGT,eng,ces,0,news#dup", "TGT,eng,ces,0,ende-tutorial1"]
    files = {
        "humeval/wave.csv": "".join(f"rater,refA,1,{rating},more\n" for rating in real + others),
        "txt/sources/en-cs.txt": "first\nQ\n",
        "txt/references/en-cs.refA.txt": "first\nA\n",
    }
    assert convert("wmt24_encs", files) == [("Q", "refA", "A", {"esa": 85})]


def test_intercode_cuts_observations_and_clips_the_reward(convert):
    turns = {"actions": ["ls"], "observations": ["x" * 300]}
    episodes = {"0": {"query": "Q", "turn_history": turns, "summary": {"max_reward": -0.5}}, "1": {"query": "R"}}
    files = {"data/results/bash/m/ic_bash_10_turns_fs_2.json": {"logs": episodes}}
    assert convert("intercode_bash", files) == [
        ("Q", "m_10_turns", f"> ls\n{'x' * 200}", {"solved": False, "execution": 0})
    ]


def test_planbench_takes_the_last_statement_as_the_prompt(convert):
    case = {"instance_id": 1, "query": "Rules [STATEMENT] P [STATEMENT] Q", "llm_raw_response": "A", "correct": True}
    path = "llm_planning_analysis/results/blocksworld/gpt-4_chat/task_1_plan_generation_zero_shot.json"
    cases = {"instances": [case, case | {"llm_raw_response": ""}]}
    files = {path: cases, path.replace("gpt-4_chat", "m"): cases}
    assert convert("planbench_blocks", files) == [("[STATEMENT] Q", "m_zero_shot", "A", {"valid": True})]


@pytest.mark.parametrize(
    ("calls", "error", "ending", "correct"),
    [
        (['mail.search_all.func(q="x")', 'mail.send_one.func(body="HI", to="al")'], "", "Done", True),
        (['mail.send_one.func(to="bo", body="hi")'], "", "Done", False),
        (['mail.send_one.func(to="al", body="hi")'], "too long", "Error: too long", False),
    ],
)
def test_workbench_compares_the_calls_that_change_something(convert, calls, error, ending, correct):
    run = {"query": "Q", "function_calls": calls, "error": error}
    files = {
        "data/queries_and_answers/a.csv": as_csv({"query": "Q", "answer": ['mail.send_one.func(to="al", body="hi")']}),
        "data/results/a/m_all_2024-03.csv": as_csv(
            run | {"full_response": {"output": "Done", "intermediate_steps": 0}}
        ),
    }
    assert convert("workbench", files) == [("Q", "m_all", "\n".join([*calls, ending]), {"correct": correct})]


@pytest.mark.parametrize(
    ("tool", "city", "correct"),
    [("go", " OSLO", True), ("go", "Rome", False), ("go", None, False), (None, None, True), (None, "oslo", False)],
)
def test_a_tool_call_must_be_the_expected_one_and_be_due(convert, tool, city, correct):
    expected = {"tool": tool, "args": {"to": ["Oslo"]}}
    calls = [{"function": {"name": "go", "arguments": json.dumps({"to": [city]})}}] if city else None
    message = {"content": None, "tool_calls": calls}
    files = {
        "harness/splits/toolcall.jsonl": (
            {"id": "q", "user_message": "Q", "tools_offered": ["go"], "expected": expected},
        ),
        "results/raw/toolcall-m.jsonl": ({"id": "q", "response": {"choices": [{"message": message}]}},),
    }
    response = f'go({{"to": ["{city}"]}})' if city else ""
    assert convert("quant_tool_calls", files) == [("Q\nTools: go", "m", response, {"correct": correct})]


def test_a_patch_that_is_wrong_may_still_compile(convert):
    bug = {"output": [{"patch": outcome, "correctness": outcome} for outcome in ("plausible", "wrong")]}
    files = {
        "x/codegen_input.json": {"data": {"b": {"input": "Q"}}},
        "x/a_finetune_result/m_validate_c1.json": {"data": {"b": bug, "without input": bug}},
    }
    assert convert("repair_defects4j", files) == [
        ("Q", "m_finetune_c1", "plausible", {"passes": True, "compiles": True}),
        ("Q", "m_finetune_c1", "wrong", {"passes": False, "compiles": True}),
    ]


def test_mt_bench_leaves_out_unread_scores_and_finds_each_turn(convert):
    home = "fastchat/llm_judge/data/mt_bench"
    verdicts = tuple({"model": "m", "question_id": 1, "turn": turn, "score": s} for turn, s in ((1, -1), (2, 8)))
    files = {
        f"{home}/question.jsonl": ({"question_id": 1, "turns": ["Q", "R"]},),
        f"{home}/model_answer/m.jsonl": ({"question_id": 1, "choices": [{"turns": ["A", "B"]}]},),
        f"{home}/model_judgment/gpt-4_single.jsonl": verdicts,
        f"{home}/model_judgment/gpt-4o_single/m.jsonl": (verdicts[1] | {"turn": 1, "score": 3}, verdicts[1]),
        f"{home}/model_judgment/gpt-4o-mini_single/m.jsonl": verdicts,
    }
    assert convert("mtbench_mamba", files) == [("Q\n\nR", "m", "B", {"judge": 8})]
    assert convert("pfmt_finance_ja", files) == [("Q", "m", "A", {"gpt4o": 3})]


def test_japanese_mt_bench_gives_the_latest_verdict_first(convert):
    seen = "[質問]\nQ\n\n[アシスタントの回答の開始]\nA\n[アシスタントの回答の終了]"
    verdicts = tuple({"model": "m", "question_id": 1, "turn": 1, "user_prompt": seen, "score": s} for s in (2, 5, -1))
    assert convert("mtbench_ja_stablelm", {"verdicts.jsonl": verdicts})[0] == ("Q", "m", "A", {"judge": 5})


def test_qlora_averages_the_systems_own_score_over_both_orders(convert):
    answer = {"question_id": 1, "text": "Q", "generation_truncated": "A"}
    files = {
        "eval/generations/vicuna/answer_gpt35.jsonl": ({"answer_id": "base"},),
        "eval/generations/vicuna/7b-vicuna-generations.jsonl": (answer,),
        "eval/ratings-gpt4/x/7b-vicuna-vs-gpt.jsonl": ({"question_id": 1, "answer2_id": "own", "score": [9, 2]},),
        "eval/ratings-gpt4/x/gpt-vs-7b-vicuna-1.jsonl": ({"question_id": 1, "answer2_id": "base", "score": [4, 9]},),
    }
    assert convert("qlora_vicuna", files) == [("Q", "7b", "A", {"judge": 3})]


def test_mmlu_pro_keeps_its_subjects_questions_that_all_systems_answered(convert):
    def zipped(system, *records):
        with ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr(f"model_outputs_{system}_5shots.json", json.dumps(records))
        return content.getvalue()

    case = {"category": "health", "question": "Q", "options": ["x", "y"], "answer": "B", "pred": "B"}
    case |= {"generated_text": " A"}
    law = case | {"category": "law", "question": "L"}
    files = {
        "model_outputs_m_5shots.zip": zipped("m", case, case, law, case | {"question": "R"}, "stray text"),
        "model_outputs_n_5shots.zip": zipped("n", case | {"pred": None}, law),
    }
    rows = [("Q\n(A) x\n(B) y", system, "A", {"correct": system == "m"}) for system in "mn"]
    assert convert("mmlu_pro_health", files) == rows


@pytest.mark.parametrize(("response", "correct"), [("[No], or [Yes]", True), ("Yes.", True), ("Yes, it is", False)])
def test_llm_drift_reads_the_last_answer_in_the_format_or_a_bare_one(convert, response, correct):
    record = {"query": "Q", "model": "lab/m", "answer": response, "ref_answer": "[Yes]"}
    assert convert("llmdrift_prime", {"a.csv": as_csv(record)}) == [("Q", "m", response, {"correct": correct})]


def test_each_sample_at_a_temperature_is_graded_by_its_own_answer(convert):
    case = {"Problem ID": 1, "Problem": "Q", "Answer 1": "A", "Answer 2": "B", "Correct Answer": "B"}
    samples = [{"Problem ID": 1, "Exam Name": "e", "Response ID": n, "Text": text} for n, text in enumerate("AB")]
    files = {"data/responses/m - temp-0.1.csv": as_csv(*samples), "data/details/m - temp-0.1.csv": as_csv(case)}
    assert convert("temperature_samples", files) == [("Q", "temp-0.1", t, {"correct": t == "B"}) for t in "AB"]


def test_few_shot_replies_are_unwrapped_and_their_labels_compared(convert):
    reply = '{"sentiment": "Joy"}'
    record = {
        "Text": "Q",
        "Emotion": "joy",
        "m/shots-00(0.5)": {"content": reply},
        "m/shots-05": "joy",
        "n/shots-00": "",
    }
    assert convert("fewshot_emotions", {"a.csv": as_csv(record)}) == [
        ("Name the emotion: Q", "m/shots-00", reply, {"correct": True}),
        ("Name the emotion: Q", "m/shots-05", "joy", {"correct": False}),
    ]


@pytest.mark.parametrize(
    ("task", "response", "gold", "score"),
    [
        ("amount", "3 or 12.0", "12元", 1),
        ("amount", "120", "12元", 0),
        ("topic", "a", "a", 1),
        ("topic", "a, b", "a", 0),
        ("reading", "b, a", "回答:ab", 1),
        ("summary", "b, a", "ab", 0.5),
    ],
)
def test_lawbench_scores_each_task_in_its_own_way(convert, task, response, gold, score):
    prompt = "类别包括\N{FULLWIDTH COLON}a、b。"
    cases = {"0": {"origin_prompt": [{"prompt": prompt}], "prediction": response, "refr": gold}}
    rows = convert(f"lawbench_{task}", {"predictions/zero_shot/GPT4/task.json": cases})
    assert rows == [(prompt, "GPT4", response, {"score": score})]


def test_commongen_averages_wins_and_ties(convert):
    record = {"id": "q", "concept_set": ["a", "b"], "model_output": ["A"], "generator": "m"}
    files = {"eval_outputs/m.eval_result.json": [record | {"winner": winner} for winner in ("m", "tie", "unread")]}
    assert convert("commongen", files) == [("Write one everyday sentence with: a, b", "m", "A", {"win": 0.75})]


def test_biomedical_penalties_are_capped_then_averaged(convert):
    records = [{"source": "Q", "target": "A", "target_errors": [{"severity": s}] * 3} for s in ("Critical", "Minor")]
    assert convert("bio_mqm_deen", {"x/m.json": records}) == [("Q", "m", "A", {"mqm": -(25 + 3) / 2})]


def test_wmt23_matches_scores_to_lines_and_keeps_gaps(convert):
    files = {f"x/{name}.seg.score": "other\t0\n" for name in RECIPES["wmt23_heen"].options["score_files"].values()}
    files["x/he-en.mqm.seg.score"] = "other\t-9\nm\tNone\nm\t-1\n"
    files |= {"x/sources/he-en.txt": "Q\nR\n", "x/system-outputs/he-en/m.txt": "A\nB\n"}
    assert convert("wmt23_heen", files) == [("Q", "m", "A", {"mqm": None}), ("R", "m", "B", {"mqm": -1})]


def test_realsumm_takes_the_majority_on_each_fact_and_finds_the_article_by_its_summary(convert):
    def rating(*answers):
        record = {"Input.eventId": "e", "Input.summary_text": "a dog"}
        for n in range(1, 17):
            record |= {f"Input.statement_{n}": "fact" if n <= 2 else "BLANK", f"Answer.S{n}Answer": answers[n % 2]}
        return record

    files = {
        "x_abs_systems/t5_out_11B.csv": as_csv(rating("p", "p"), rating("p", "n")),
        "selected_docs_for_human_eval/abs/ptr_generator/src.txt": "Cats\n<t> Dogs </t>\n",
        "selected_docs_for_human_eval/abs/t5/out_11B.txt": "a cat\nA dog .\n",
    }
    assert convert("realsumm", files) == [("Dogs", "abs_t5_out_11B", "a dog", {"recall": 0.5})]
