"""Counts and money in words. The currency is the user's own, so none is shown."""


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.2g}"


def bill_in_words(runs: int, runs_in_full: int, cost: float | None, cost_in_full: float | None) -> str:
    made = f"{runs:,} runs were made, where a full evaluation would take {runs_in_full:,}."
    in_full = f", of about {money(cost_in_full)} for a full evaluation" if cost_in_full else ""
    paid = "" if cost is None else f"The cost was {money(cost)}{in_full}."
    return " ".join(filter(None, [made * bool(runs_in_full or runs), paid]))
