"""Write the model card, and each marked table of the README and the manual, from hub_card/results."""

import re
from collections.abc import Callable
from pathlib import Path

import reproduction_tables
from tables import RESULTS, ROOT, Column, figure, load, markdown

from pfn_ope_hf import DEFAULT_CHECKPOINT
from pfn_ope_hf.hub.card import render_card
from pfn_ope_hf.protocol.results import OURS
from pfn_ope_hf.train.record import read_record


def by_pool(*columns: Column) -> str:
    rows = (
        [pool, *(figure(load(file)[pool].get(name, {}), score) for _, file, name, score in columns)]
        for pool in load(columns[0][1])
    )
    return markdown(["Pool", *(column[0] for column in columns)], rows)


def overall(header: list[str], rows: dict[str, list[tuple[str, str, str]]]) -> str:
    cells = (
        [title, *(figure(load(file)["**over pools**"].get(name, {}), score) for file, name, score in row)]
        for title, row in rows.items()
    )
    return markdown(header, cells)


def ours(file: str) -> list[Column]:
    return [("Coverage: value", file, OURS, "coverage"), ("difference", file, OURS, "difference_coverage")]


def against(file: str, **names: str) -> list[Column]:
    return [(title, file, name, "mse_ratio") for name, title in names.items()]


def held_out_groups() -> str:
    rows = (
        [
            r["pool"],
            f"{r['logged_mean_mse'] / r['mse']:.2f}x",
            f"{r['coverage']:.0%}",
            f"{r['difference_coverage']:.0%}",
        ]
        for r in read_record(Path(DEFAULT_CHECKPOINT))["validation"]["held_out_groups"]
        if r["rows"] == 96
    )
    return markdown(["Pool", "Logged mean", "Coverage: value", "difference"], rows)


BEST = {"best_paper_baseline": "Best baseline"}
TABLES: dict[str, Callable[[], str]] = {
    "headline": lambda: overall(
        ["96 rows", "Error (MSE) is lower by", "90% interval holds the truth"],
        {
            title: [(file, name, "mse_ratio"), (file, OURS, "coverage")]
            for title, file, name in (
                ("7 unseen pools, against each one's best baseline", "test", "best_paper_baseline"),
                ("... with 20 labels, against their mean or PPI++", "test-20-labels", "best_with_labels"),
                (
                    "AlpacaEval, new prompts, against the logged mean or DM-ridge",
                    "alpaca-seen",
                    "best_of_mean_and_ridge",
                ),
                ("... and new systems", "alpaca-unseen", "best_of_mean_and_ridge"),
            )
        },
    ),
    "alpaca": lambda: overall(
        ["Held out", "The better of the logged mean and DM-ridge", "Coverage: value"],
        {
            title: [(file, "best_of_mean_and_ridge", score), (file, OURS, "coverage")][: 1 + (score == "mse_ratio")]
            for title, file, score in (
                ("prompts", "alpaca-seen", "mse_ratio"),
                ("prompts, where the logs are not constant", "alpaca-seen", "varied_logs_mse_ratio"),
                ("prompts and both systems", "alpaca-unseen", "mse_ratio"),
            )
        },
    ),
    "errors": lambda: by_pool(
        ("Our MSE", "test", OURS, "mse"),
        *against("test", logged_mean="Logged mean", best_of_mean_and_ridge="It or DM-ridge", **BEST),
        *against("test", dm_features="DM-ridge, our features", boosting="Boosting"),
    ),
    "intervals": lambda: by_pool(
        *ours("test"),
        ("Width", "test", OURS, "width"),
        ("Interval score: logged mean's over ours", "test", "calibrated_logged_mean", "interval_score_ratio"),
        ("Right sign", "test", OURS, "sign_accuracy"),
    ),
    "rows": lambda: by_pool(
        *(
            (f"n = {n}: {title}", f"more/{n}-rows", name, score)
            for n in (16, 512)
            for title, name, score in (
                ("best baseline", "best_paper_baseline", "mse_ratio"),
                ("coverage", OURS, "coverage"),
            )
        )
    ),
    "labels": lambda: by_pool(
        ("Our MSE", "test-20-labels", OURS, "mse"),
        *against("test-20-labels", label_mean="Labels' mean", ppi="PPI++"),
        *ours("test-20-labels"),
    ),
    "judge": lambda: by_pool(
        ("Our MSE", "more/judge", OURS, "mse"), *against("more/judge", cje="cje-eval"), *ours("more/judge")
    ),
    "judge-labels": lambda: by_pool(
        ("Our MSE", "more/judge-20-labels", OURS, "mse"),
        *against("more/judge-20-labels", ppi="PPI++", cje="cje-eval"),
        *ours("more/judge-20-labels"),
    ),
    "broken": lambda: by_pool(
        ("Off-topic copy called worse", "more/off_topic", OURS, "called_worse"),
        ("Empty copy called worse", "more/empty", OURS, "called_worse"),
        ("Better candidate called worse", "test", OURS, "better_called_worse"),
        ("Better candidate warned of", "test", OURS, "better_warned"),
    ),
    "cje": lambda: overall(
        ["`cje_arena`", "Share of tasks"],
        {
            "`base` and `clone` swapped at random: the difference's interval holds 0": [
                ("more/null", OURS, "difference_coverage")
            ],
            "`unhelpful` is called worse": [("more/unhelpful", OURS, "called_worse")],
            "`unhelpful` is warned of": [("more/unhelpful", OURS, "warned")],
            "`unhelpful`'s interval holds the truth": [("more/unhelpful", OURS, "coverage")],
        },
    ),
    "permissive": lambda: by_pool(
        ("Default: MSE", "test", OURS, "mse"),
        ("Permissive: MSE", "more/permissive", OURS, "mse"),
        *against("more/permissive", **BEST),
        *ours("more/permissive"),
    ),
    "held-out-groups": held_out_groups,
    "finetune": lambda: by_pool(
        *against("finetune", before="MSE before over MSE after"),
        ("Coverage of the 90% interval, before", "finetune", "before", "coverage"),
        ("after", "finetune", OURS, "coverage"),
    ),
} | reproduction_tables.TABLES


def pages() -> dict[Path, str]:
    """What each file should hold."""
    filled = {
        path: re.sub(
            r"<!-- table: (\S+) -->.*?<!-- end -->",
            lambda found: f"<!-- table: {found[1]} -->\n{TABLES[found[1]]()}\n<!-- end -->",
            path.read_text("utf-8"),
            flags=re.DOTALL,
        )
        for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    }
    card = render_card(Path(DEFAULT_CHECKPOINT), "OWNER/NAME", sorted(RESULTS.glob("*.json")), "other")
    return filled | {ROOT / "hub_card" / "README.md": card}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
