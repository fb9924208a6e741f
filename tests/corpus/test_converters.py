"""Each converter, on a few invented records in its source's format."""

import json

import pytest

from pfn_ope_hf.corpus.converters import CONVERTERS
from pfn_ope_hf.corpus.converters.source import Source


@pytest.fixture
def convert(tmp_path):
    """A file is a text, a tuple of JSON lines, or any other JSON. Gives the rows without their ids."""

    def convert(name, files):
        local = {path: tmp_path / str(number) for number, path in enumerate(files)}
        for path, content in files.items():
            if isinstance(content, tuple):
                content = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in content)
            local[path].write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return [row[1:] for row in CONVERTERS[name](Source(local))]

    return convert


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


def test_mapcoder_joins_the_extended_tests_and_gives_a_problem_one_wording(convert):
    record = {"task_id": "t", "prompt": "Q", "responses": ["plan", "code"], "is_solved": True}
    other = {"name": "t", "prompt": "Q, reworded", "solution": "pass", "is_solved": False}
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
