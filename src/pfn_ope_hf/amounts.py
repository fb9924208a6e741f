"""Counts and money in words. The currency is the user's own, so none is shown."""


def counted(count: int, singular: str, plural: str = "") -> str:
    """As in "1 row" and "2 rows", or with a verb, `counted(2, "row is", "rows are")`."""
    plural = plural or (f"{singular}es" if singular.endswith("s") else f"{singular}s")
    return f"{count:,} {singular if count == 1 else plural}"


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.2g}"


def bill_in_words(runs: int, runs_in_full: int, cost: float | None, cost_in_full: float | None) -> str:
    sentences = []
    if runs or runs_in_full:
        made = counted(runs, "run was", "runs were")
        sentences.append(f"{made} made, where a full evaluation would take {runs_in_full:,}.")
    if cost is not None:
        in_full = f", of about {money(cost_in_full)} for a full evaluation" if cost_in_full else ""
        sentences.append(f"The cost was {money(cost)}{in_full}.")
    return " ".join(sentences)
