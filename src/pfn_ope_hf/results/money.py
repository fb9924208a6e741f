"""An amount of money in words. The currency is the user's own, so none is shown."""


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.2g}"
