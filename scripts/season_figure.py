"""The README's figure: the labels that a season of releases takes, and what each part of `decide` saves."""

from pathlib import Path

from matplotlib.figure import Figure
from tables import ROOT, read

PATH = ROOT / "docs" / "season.png"
GREEN, GREY, LIGHT_GREY = "#0b7a5b", "#566173", "#aab2bf"
RULES = {
    "no_model": "Stop when the verdict is clear",
    "no_text": "+ use past scores and ties",
    "network": "+ the model reads the texts\n(pfn-ope decide)",
}
COLUMNS = {"same_verdict": ("Same\nverdict", 122), "winners_shipped": ("Winners\nshipped", 140)}  # title, place


def description() -> str:
    """The figures that are drawn. The image keeps them, so that a test can tell when it is out of date."""
    overall = read("more/season")["overall"]
    names = (f"{rule}/{score}" for rule in RULES for score in ("labels", *COLUMNS))
    return "; ".join(f"{name}: {overall[name]}" for name in names)


def draw(path: Path = PATH) -> None:
    results = read("more/season")
    figure = Figure(figsize=(9, 3.3), dpi=130, layout="constrained")
    axes = figure.subplots()

    axes.barh(0, 100, height=0.62, color=LIGHT_GREY)
    axes.text(102, 0, "100%", va="center")
    for title, place in COLUMNS.values():
        axes.text(place, -0.55, title, ha="center", va="bottom", color=GREY)
        axes.text(place, 0, "100%", ha="center", va="center")

    for row, rule in enumerate(RULES, start=1):
        colour, weight = (GREEN, "bold") if rule == "network" else (LIGHT_GREY, "normal")
        labels, low, high = (100 * share for share in results["overall"][f"{rule}/labels"])
        axes.barh(row, labels, height=0.62, color=colour, xerr=[[labels - low], [high - labels]], capsize=3)
        axes.text(high + 2, row, f"{labels:.0f}%", va="center", weight=weight)
        for score, (_, place) in COLUMNS.items():
            share = results["overall"][f"{rule}/{score}"][0]
            axes.text(place, row, f"{share:.0%}", ha="center", va="center", weight=weight)

    axes.set_yticks(range(len(RULES) + 1), ["Score every response", *RULES.values()])
    axes.set(xlim=(0, 148), ylim=(len(RULES) + 0.5, -1.2), xticks=[])
    axes.text(0, -0.55, "Responses scored", va="bottom", color=GREY)
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    releases, pools = results["counts"]["network/labels"], len(results["pools"])
    note = (
        f"{releases} simulated releases on {pools} public datasets that the model did not train on, with 95% intervals"
    )
    figure.supxlabel(note, size="small", color=GREY)
    figure.savefig(path, metadata={"Description": description()})
