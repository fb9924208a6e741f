"""Flat files, saved as people save them."""

import gzip
import json
import pickle

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.readers.log import Layout, read_log

ROWS = [
    {"prompt_id": 1, "prompt": "Où est la gare?", "response": "Left, then right", "reward": 0.5},
    {"prompt_id": 2, "prompt": "Two lines", "response": "one\ntwo", "reward": 1.25},
]
EXPECTED = [("1", "Où est la gare?", "Left, then right", [0.5]), ("2", "Two lines", "one\ntwo", [1.25])]
CSV = 'prompt_id,prompt,response,reward\n1,Où est la gare?,"Left, then right",0.5\n2,Two lines,"one\ntwo",1.25\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
WRITERS = {
    "log.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "log.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "german.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig"),
    "log.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, force_ascii=False),
    "log.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "columns.json": lambda frame, path: frame.to_json(path),
    "log.parquet": lambda frame, path: frame.to_parquet(path),
    "parquet.without_its_ending": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index(frame.columns[0]).to_parquet(path),
    "log.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def content(path, layout=None):
    return [(row.id, row.prompt, row.response, list(row.rewards.values())) for row in read_log(path, layout).rows]


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_rows(tmp_path, name):
    WRITERS[name](pd.DataFrame(ROWS), tmp_path / name)
    assert content(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("name", WRITERS)
def test_awkward_responses_are_read_as_that_text(tmp_path, name):
    texts = ["NA", "None", "null", "007", 'She said "no"; twice', "a\nb", "a\u2028b", "a\tb", "日本語", "var_x1234_y"]
    texts += ["    return x", "    if x:\n        pass\n", "end ", "no\xa0break", "u\u0300", "\ttab"]
    texts += [] if name.endswith("xlsx") else ["long " * 40_000 + "end", "one\r\ntwo"]
    WRITERS[name](pd.DataFrame({"prompt": "q", "response": texts, "reward": 1.5}), tmp_path / name)
    assert [row.response for row in read_log(tmp_path / name).rows] == texts


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bom.csv", "\ufeff" + CSV),
        ("crlf.csv", CSV.replace("\n", "\r\n")),
        ("cr.csv", CSV.replace("\n", "\r")),
        ("blank_rows.csv", CSV.replace("0.5\n", "0.5\n\n  \n,,,\n") + "\n\n"),
        ("title.csv", "Scores, week 3; draft\n\nModel,small\n" + CSV),
        ("separator_line.csv", "sep=,\n" + CSV),
        ("header.csv", CSV.replace("prompt_id,prompt,response", "Prompt ID,Prompt , RESPONSE")),
        ("synonyms.csv", CSV.replace("prompt,response,reward", "question,answer,rating")),
        ("spaces.csv", CSV.replace(',"', ', "')),
        ("padded.csv", CSV.replace(",", ", ").replace(",  then", ", then")),
        ("trailing_separator.csv", CSV.replace("reward\n", "reward,\n").replace("5\n", "5,\n")),
        ("ids_as_floats.csv", CSV.replace("\n1,", "\n1.0,").replace("\n2,", "\n002,")),
        ("bom.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
        ("joined.jsonl", "".join(f"\ufeff{json.dumps(row)}\n" for row in ROWS)),
        ("joined.csv", CSV.replace("0.5\n", "0.5\nprompt_id,prompt,response,reward\n")),
        ("array.jsonl", json.dumps(ROWS)),
        ("lines.json", JSONL),
        ("lines.txt", JSONL),
        ("wrapped.json", json.dumps({"version": 2, "data": ROWS})),
        ("lists.json", json.dumps(pd.DataFrame(ROWS).to_dict("list"))),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_resaved_file_gives_the_same_rows(write, name, text):
    assert content(write(name, text)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_flag_that_reads_it(write, encoding):
    path = write("log.csv", CSV.encode(encoding))
    with pytest.raises(InputError, match=r"log.csv: line \d is not utf-8.*--encoding"):
        read_log(path)
    assert content(path, Layout(encodings={path: encoding})) == EXPECTED


@pytest.mark.parametrize(("encoding", "start"), [("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("cp1252", "€ a row\n")])
def test_a_named_encoding_is_read_whatever_comes_first(write, encoding, start):
    path = write("log.csv", (start + CSV).encode(encoding))
    assert content(path, Layout(encodings={path: encoding})) == EXPECTED


def test_a_file_that_lacks_the_named_encoding_is_refused(write):
    with pytest.raises(InputError, match=r"log.jsonl: line 1 is not utf-16 text.*--encoding-of"):
        read_log(path := write("log.jsonl", "{}"), Layout(encodings={path: "utf-16"}))


def test_excels_escaped_line_ends_are_line_ends(tmp_path):
    pd.DataFrame(ROWS).replace("one\ntwo", "one_x000D_\ntwo").to_excel(tmp_path / "log.xlsx", index=False)
    assert content(tmp_path / "log.xlsx")[1][2] == "one\r\ntwo"


def test_a_parquet_map_has_dotted_paths(tmp_path):
    scores = pa.array([{"tone": 0.5}], pa.map_(pa.string(), pa.float64()))
    pq.write_table(pa.table({"prompt": ["q"], "response": ["a"], "scores": scores}), tmp_path / "log.parquet")
    assert content(tmp_path / "log.parquet", Layout(rewards=("scores.tone",))) == [("", "q", "a", [0.5])]


def test_the_table_is_found_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "The score is out of 2"])
    sheet = book.create_sheet("Data")
    for row in [[None, "Week 3"], [], [None, *ROWS[0]], *([None, *row.values()] for row in ROWS)]:
        sheet.append(row)
    sheet["XFD20000"] = "a stray note"
    book.save(tmp_path / "log.xlsx")
    assert content(tmp_path / "log.xlsx") == EXPECTED
    book.create_sheet("Copy").append(list(ROWS[0]))
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="sheets 'Data', 'Copy'"):
        read_log(tmp_path / "log.xlsx")


def test_rows_that_are_left_out_are_listed(write):
    log = read_log(write("log.csv", CSV + "Total,,,1.75\n,,an answer,1\n3,Unanswered,,0\n"))
    assert [(row.place, row.reason) for row in log.left_out] == [
        ("line 5", "a row of totals"),
        ("line 6", "no prompt and no id"),
    ]
    assert log.rows[-1].response == ""
    log = read_log(write("log.jsonl", [*ROWS, {"prompt": "q", "response": None}, {"prompt": "r"}]))
    assert [row.place for row in log.left_out] == ["line 3", "line 4"]


def test_half_an_emoji_becomes_text_that_can_be_encoded(write):
    assert content(write("log.jsonl", '{"prompt": "q", "response": "hi \\ud83d", "reward": 1}'))[0][2] == "hi ?"


def test_nested_fields_are_named_by_dotted_path(write):
    run = {"inputs": {"question": "q"}, "outputs": {"choices": [{"text": "a"}]}, "stats": {"help": {"avg": 2}}}
    path = write("runs.jsonl", [run, run | {"stats": None}])
    with pytest.raises(InputError, match=r"no prompt column.*'inputs.question'.*--prompt-column"):
        read_log(path)
    columns = {"prompt": "inputs.question", "response": "outputs.choices.0.text"}
    assert content(path, Layout(columns=columns, rewards=("stats.help.avg",))) == [
        ("", "q", "a", [2]),
        ("", "q", "a", []),
    ]
    with pytest.raises(InputError, match=r"line 1, column 'inputs' holds .* dotted path"):
        read_log(path, Layout(columns=columns | {"prompt": "inputs"}, rewards=("stats.help.avg",)))


def test_two_plausible_columns_are_a_question(write):
    path = write("log.csv", "prompt,response,score,rating\nq,a,1,2\n")
    with pytest.raises(InputError, match=r"'score', 'rating' could each be the reward.*--reward"):
        read_log(path)
    assert read_log(path, Layout(rewards=("Rating",))).rows[0].rewards == {"rating": 2}


def test_the_contracts_own_name_wins_and_says_so(write):
    log = read_log(write("log.csv", "prompt,answer,response,reward\nq,gold,a,1\n"))
    assert log.rows[0].response == "a"
    assert log.warnings[0].startswith("check_reading:") and "'answer'" in log.warnings[0]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("cut.jsonl", JSONL[:-30], "line 2 is cut off"),
        ("cut_early.jsonl", JSONL.replace(', "reward": 0.5}', ","), "starts on line 1"),
        ("cut.csv", CSV[:-10], "line 3 is cut off"),
        ("cut_between.csv", CSV + "3,Third", r"line 5 has 2 fields"),
        ("unquoted.csv", CSV.replace('"Left, then right"', "Left, then right"), r"line 2 has 5 fields"),
        ("twice.csv", "prompt,response,reward,Reward\nq,a,1,2\n", "'reward' 2 times"),
        ("spellings.jsonl", JSONL + '{"Prompt": "q"}', "spellings of one name"),
        ("empty.csv", "", "empty"),
        ("header.csv", "prompt,response,reward\n", "no rows"),
        ("strings.json", '["a", "b"]', "item 1 is 'a', not an object"),
        ("comment.jsonl", "// exported\n" + JSONL, "line 1, column 1 is not valid JSON"),
        ("unscored.csv", "prompt,response\nq,a\n", "no reward column"),
        ("log.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)[:-20], "compressed file is damaged or cut off"),
        ("log.gz.gz", gzip.compress(gzip.compress(b"{}", mtime=0), mtime=0), "compressed twice"),
        ("log.tar", b"log.csv".ljust(257, b"\0") + b"ustar", "tar archive"),
        ("log.pkl", pickle.dumps(ROWS), "pickle"),
        ("log.xls", b"\xd0\xcf\x11\xe0 and more", r"Save it as \.xlsx"),
        ("cut.parquet", b"PAR1 and no more", "damaged or cut off"),
        ("cut.xlsx", b"PK\x03\x04 and no more", "damaged or cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_refused_by_name_place_and_cause(write, name, data, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_log(write(name, data))


def test_an_empty_folder_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder with no file"):
        read_log(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv: cannot be read"):
        read_log(tmp_path / "absent.csv")
