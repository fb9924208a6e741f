"""The command, on two invented sources that a server on loopback holds."""

import hashlib
import json

import pandas as pd
import pytest

from pfn_ope_hf.cli import main
from pfn_ope_hf.pools.corpus.rows import Row, digest
from pfn_ope_hf.pools.table import read_info, read_table

COMMIT = "c0ffee" + "0" * 34
SYSTEMS = ["small #1", "tall@host"]  # as names of files, these must be quoted in a URL
POOLS = {"zeroeval_gsm": ("train", "MIT", True), "zeroeval_math": ("test", "CC-BY-NC-4.0", False)}
ROWS = pd.DataFrame(
    [
        ("a", "1 + 1?", SYSTEMS[0], '{"answer": 2}', 1.0),
        ("a", "1 + 1?", SYSTEMS[1], '{"answer": 3}', 0.0),
        ("b", "2 + 2?", SYSTEMS[0], '{"answer": 2}', 0.0),
        ("b", "2 + 2?", SYSTEMS[1], '{"answer": 3}', 0.0),
    ],
    columns=["prompt_id", "prompt", "system", "response", "reward_correct"],
).astype({"reward_correct": "float32"})


@pytest.fixture
def upstream(tmp_path, monkeypatch, serve):
    (recipes := tmp_path / "recipes").mkdir()
    monkeypatch.setattr("pfn_ope_hf.pools.corpus.recipe.RECIPES", recipes)
    for name, (split, licence, permissive) in POOLS.items():
        (runs := tmp_path / "upstream" / "lab" / name / COMMIT / "runs").mkdir(parents=True)
        for guess, system in enumerate(SYSTEMS, start=2):
            records = [
                {"id": key, "chat_history": [f"{n} + {n}?"], "answer": 2 * n, "output": [f'{{"answer": {guess}}}']}
                for key, n in (("b", 2), ("a", 1))
            ]
            (runs / f"{system}.json").write_text(json.dumps(records))
        about = {"licence": licence, "scored_by": "a rule", "group": "sums", "rewards": {"reward_correct": "0 or 1"}}
        files = {f"runs/{file.name}": hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(runs.iterdir())}
        recipe = {"split": split, "permissive": permissive, "repository": f"lab/{name}", "commit": COMMIT}
        recipe |= {"about": about, "rows_sha256": digest(ROWS), "download_bytes": 400, "files": files}
        recipe |= {"converter": "zeroeval:maths"}
        (recipes / f"{name}.json").write_text(json.dumps(recipe))
    server = serve(tmp_path / "upstream")
    server.last_file = runs / f"{SYSTEMS[1]}.json"
    monkeypatch.setattr("pfn_ope_hf.pools.corpus.download.GITHUB", server.url)
    return server


@pytest.fixture
def folder(tmp_path, upstream):
    return tmp_path / "corpus"


@pytest.fixture
def other_kinds(tmp_path, upstream):
    """References for the permissive pool, and a table of scores. Neither states a licence."""
    references = pd.DataFrame({"prompt_id": ["a", "b"], "reference": ["2", None]})
    scores = ROWS[:1].assign(prompt="", system="20240102_m", response="", released="2024-01-02")
    records = {
        "zeroeval_gsm.references": [{"id": "a", "answer": "# 2"}, {"id": "c", "answer": 6}],
        "board": {"subject_id": "20240102_m", "responses": {"a": 1}},
    }
    for name, kind, converter, rows in [
        ("zeroeval_gsm.references", "references", "gold_answers:zeroeval", references),
        ("board", "scores", "leaderboards:swebench_verified", scores),
    ]:
        (file := tmp_path / "upstream" / "lab" / kind / COMMIT / "data").parent.mkdir(parents=True)
        file.write_text(json.dumps(records[name]))
        recipe = json.loads((tmp_path / "recipes" / "zeroeval_gsm.json").read_text())
        recipe |= {"kind": kind, "permissive": False, "repository": f"lab/{kind}", "converter": converter}
        recipe |= {"rows_sha256": digest(rows), "files": {"data": hashlib.sha256(file.read_bytes()).hexdigest()}}
        recipe["about"] |= {"licence": "none stated", "notes": "The sum.", "leave_out_systems": SYSTEMS[:1]}
        (tmp_path / "recipes" / f"{name}.json").write_text(json.dumps(recipe))


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.glob("t*/*"))


TRAIN = ["train/zeroeval_gsm.json", "train/zeroeval_gsm.parquet"]
TEST = ["test/zeroeval_math.json", "test/zeroeval_math.parquet"]


def test_it_builds_pools_that_carry_their_credit_and_shows_each_licence(corpus, folder):
    out = corpus("build", folder)
    assert "Licence (permissive): MIT" in out
    assert "Licence (not permissive): CC-BY-NC-4.0" in out
    assert written(folder) == TEST + TRAIN
    pd.testing.assert_frame_equal(read_table(folder / TRAIN[1]), ROWS)
    info = read_info(folder / TRAIN[1])
    assert (info["source"], info["commit"]) == ("https://github.com/lab/zeroeval_gsm", COMMIT)
    assert [info[key] for key in ("licence", "group", "prompts", "systems", "rows")] == ["MIT", "sums", 2, 2, 4]


def test_only_the_permissive_or_the_named_pools_are_downloaded(corpus, folder, upstream):
    assert "zeroeval_math" not in corpus("list", "--permissive")
    assert "CC-BY-NC-4.0" in corpus("build", folder, "--permissive", "zeroeval_math", code=2)
    assert not upstream.requests
    corpus("build", folder / "free", "--permissive")
    corpus("build", folder / "named", "zeroeval_math", "zeroeval_math")
    assert (written(folder / "free"), written(folder / "named"), len(upstream.requests)) == (TRAIN, TEST, 4)


def test_a_pool_brings_its_references_unless_their_licence_is_not_allowed(corpus, folder, upstream, other_kinds):
    corpus("build", folder, "zeroeval_gsm", "--permissive")
    assert written(folder) == TRAIN and not (folder / "references").exists()
    out = corpus("build", folder, "zeroeval_gsm")
    assert "(references/train)" in out and "Reference: The sum." in out and len(upstream.requests) == 3
    info = json.loads((folder / "references" / TRAIN[0]).read_text())
    assert (info["source"], info["leave_out_systems"]) == ("https://github.com/lab/references", SYSTEMS[:1])
    assert "references/train/zeroeval_gsm.parquet is already built" in corpus("build", folder).replace("\\", "/")
    assert read_info(folder / "scores" / "train" / "board.parquet")["licence"] == "none stated"
    assert "board is not permissive" in corpus("build", folder, "board", "--permissive", code=2)


@pytest.mark.parametrize(
    ("harm", "message"),
    [(lambda file: file.write_text("[]"), "has changed"), (lambda file: file.unlink(), "is missing (HTTP 404)")],
)
def test_a_changed_or_missing_file_is_one_error_and_leaves_nothing_of_its_pool(corpus, folder, upstream, harm, message):
    harm(upstream.last_file)
    error = corpus("build", folder, code=2)
    assert "zeroeval_math was not built" in error
    assert f"/runs/tall%40host.json {message}" in error
    assert written(folder) == TRAIN
    assert [file.name for file in folder.glob("downloads/lab/zeroeval_math/*/runs/*")] == ["small #1.json"]


@pytest.mark.parametrize("fault", [429, 503, "hang up", "half"])
def test_after_a_failed_download_only_that_file_is_fetched(corpus, folder, upstream, fault):
    upstream.fault = lambda path: fault if len(upstream.requests) == 4 else None
    assert "could not be downloaded" in corpus("build", folder, code=2)
    assert written(folder) == TRAIN
    assert "zeroeval_gsm.parquet is already built" in corpus("build", folder)
    assert upstream.requests[4:] == [upstream.requests[3]]
    pd.testing.assert_frame_equal(read_table(folder / TEST[1]), ROWS)


def test_a_passing_fault_is_tried_again(corpus, folder, upstream, monkeypatch):
    monkeypatch.setattr("pfn_ope_hf.pools.corpus.download.RETRIES", 1)
    upstream.fault = lambda path: 503 if len(upstream.requests) == 1 else None
    corpus("build", folder)
    assert written(folder) == TEST + TRAIN


def test_a_wait_that_the_server_asks_for_is_sat_out_or_named(corpus, folder, upstream, monkeypatch):
    monkeypatch.setattr("pfn_ope_hf.pools.corpus.download.RETRIES", 1)
    monkeypatch.setattr("time.sleep", (waits := []).append)
    upstream.fault = lambda path: {"Retry-After": "3600"}
    assert "60 minutes" in corpus("build", folder, code=2) and len(upstream.requests) == 1
    upstream.fault = lambda path: {"Retry-After": "45"} if len(upstream.requests) == 2 else None
    corpus("build", folder)
    assert 45 in waits and written(folder) == TEST + TRAIN


def test_a_damaged_download_is_fetched_again_and_a_lost_json_is_restored(corpus, folder, upstream):
    corpus("build", folder)
    before = {name: (folder / name).read_bytes() for name in TRAIN + TEST}
    next(folder.glob("downloads/lab/zeroeval_gsm/*/runs/tall*")).write_text("[]")
    (folder / TRAIN[1]).unlink()
    (folder / TEST[0]).unlink()
    corpus("build", folder)
    assert len(upstream.requests) == 5
    assert before == {name: (folder / name).read_bytes() for name in before}


def test_the_downloads_of_one_corpus_are_a_mirror_for_another(corpus, folder, upstream, serve):
    corpus("build", folder)
    mirror = serve(folder / "downloads")
    corpus("build", folder / "again", "--mirror", f"{mirror.url}/", "zeroeval_gsm")
    assert (written(folder / "again"), len(mirror.requests), len(upstream.requests)) == (TRAIN, 2, 4)


@pytest.mark.parametrize(
    ("name", "content"),
    [(TRAIN[1], ROWS[:3].to_parquet()), (TRAIN[1], b"notes"), (TRAIN[0], b'{"source": "my own"}')],
    ids=["other rows", "not a table", "another source"],
)
def test_a_users_file_is_not_replaced(corpus, folder, name, content):
    (folder / "train").mkdir(parents=True)
    (folder / name).write_bytes(content)
    assert "is not replaced" in corpus("build", folder, code=2)
    assert (written(folder), (folder / name).read_bytes()) == ([name], content)


def test_rows_other_than_the_pinned_ones_are_a_crash_and_are_not_written(folder, monkeypatch, capsys):
    monkeypatch.setattr(
        "pfn_ope_hf.pools.corpus.converters.zeroeval.maths", lambda source: [Row("a", "Q", "m", "A", {})]
    )
    assert main(["corpus", "build", str(folder)]) == 3
    assert "gave other rows" in capsys.readouterr().err
    assert written(folder) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["zeroeval_gsm", "nothing"], "no public table 'nothing'. Choose from zeroeval_gsm, zeroeval_math"),
        (["--mirror", "a/folder"], "not a URL"),
        (["--mirror", "http://127.0.0.1:port"], "not a URL"),
        (["--fast"], "unrecognized arguments"),
    ],
)
def test_bad_options_are_refused_before_any_download(corpus, folder, options, message):
    assert message in corpus("build", folder, *options, code=2)
    assert not folder.exists()


def test_a_folder_that_is_a_file_is_refused(corpus, folder):
    folder.write_text("notes")
    assert "cannot be written" in corpus("build", folder, code=2)
