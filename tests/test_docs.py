import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import peer_tables
import pytest
import run_peer_tables
import season_figure
from markdown_it import MarkdownIt
from PIL import Image

import pfn_ope_hf
from pfn_ope_hf.cli import main
from pfn_ope_hf.evaluate.benchmark import BenchmarkPlan, benchmark
from pfn_ope_hf.evaluate.tasks import Setting

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "hub_card" / "results"
OF_OTHER_METHODS = {RESULTS / f"{name}.json" for name in ("miniature", "miniature-short", "run-peers")}
POOL = ROOT.parent / "shared" / "pools" / "test" / "elyza.parquet"
PAGES = [ROOT / "README.md", ROOT / "hub_card" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readme_the_manual_and_the_card_say_what_the_results_do():
    pages = runpy.run_path(ROOT / "scripts" / "fill_docs.py")["pages"]()
    assert "<!-- table: headline -->" in pages[ROOT / "README.md"]
    for page in PAGES:
        assert page.read_text("utf-8") == pages[page], "Run scripts/fill_docs.py."


def test_the_readmes_figure_shows_the_results(tmp_path):
    season_figure.draw(tmp_path / "season.png")
    with Image.open(season_figure.PATH) as shown, Image.open(tmp_path / "season.png") as drawn:
        assert shown.info["Description"] == drawn.info["Description"], "Run scripts/fill_docs.py."


@pytest.mark.parametrize("peers", [peer_tables, run_peer_tables])
def test_the_figure_of_the_peers_shows_their_table(peers):
    with Image.open(peers.FIGURE) as shown:
        assert shown.info["Description"] == peers.table(), "Run scripts/fill_docs.py."


def blocks(page, language):
    tokens = MarkdownIt().parse((ROOT / page).read_text("utf-8"))
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The bundled example's files, in the working folder."""
    shutil.copytree(Path(pfn_ope_hf.__file__).parent / "example", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_readmes_commands_ship_the_better_system(example, capsys):
    for name, source in {"june.csv": "logged.jsonl", "july.csv": "candidate.jsonl"}.items():
        pd.read_json(source, lines=True, dtype=False).drop(columns="prompt_id").to_csv(name, index=False)
    for line in "".join(blocks("README.md", "sh")).splitlines():
        if line.startswith("pfn-ope "):
            assert main(shlex.split(line, comments=True)[1:]) == 0, line
    assert "july is now the baseline" in "".join(capsys.readouterr())


@pytest.mark.parametrize(("page", "printed"), [("README.md", "Ship july"), ("docs/usage.md", "tensor([0.")])
def test_a_pages_python_runs(example, capsys, page, printed):
    exec("\n".join(blocks(page, "python")), {})
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted({*RESULTS.rglob("*.json")} - OF_OTHER_METHODS), ids=lambda path: path.stem)
def test_a_result_is_of_the_shipped_checkpoint(path, estimator):
    assert json.loads(path.read_bytes())["checkpoint_sha256"] == estimator.checkpoint_sha256, "Run scripts/measure.sh."


@pytest.mark.skipif(not POOL.exists(), reason="needs the pools in ../shared")
@pytest.mark.slow
def test_a_published_figure_comes_out_again(estimator):
    """The weights' hash covers neither the calibration nor the code."""
    plan = BenchmarkPlan(Setting(history=8), tasks=60, max_prompts=300, max_systems=20)
    found = benchmark(estimator, [POOL], plan, [])["pools"]["elyza"]["pfn_ope"]
    published = json.loads((RESULTS / "history-8.json").read_bytes())["pools"]["elyza"]["pfn_ope"]
    for score in ("mse", "coverage", "width"):
        assert found[score] == pytest.approx(published[score], rel=0.005)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    parts = (part for token in MarkdownIt().parse(page.read_text("utf-8")) for part in token.children or [])
    for link in filter(None, (part.attrs.get("href") or part.attrs.get("src") for part in parts)):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], link
