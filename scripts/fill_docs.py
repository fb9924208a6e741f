"""Write the model card, the figures, and each marked table or sentence of the docs, from hub_card/results."""

import re
from pathlib import Path

import accuracy_tables
import peer_tables
import reproduction_tables
import run_peer_tables
import run_tables
import season_figure
import season_tables
from tables import RESULTS, ROOT

from pfn_ope_hf import DEFAULT_CHECKPOINT
from pfn_ope_hf.hub.card import render_card

TABLES = (
    accuracy_tables.TABLES
    | peer_tables.TABLES
    | reproduction_tables.TABLES
    | season_tables.TABLES
    | run_tables.TABLES
    | run_peer_tables.TABLES
)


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
    card = render_card(Path(DEFAULT_CHECKPOINT), "OWNER/NAME", sorted(RESULTS.glob("*history*.json")), "apache-2.0")
    return filled | {ROOT / "hub_card" / "README.md": card}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
    season_figure.draw()
    peer_tables.draw()
    run_peer_tables.draw()
