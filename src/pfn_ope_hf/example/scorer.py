"""The rule that scored the bundled example. `pfn-ope decide --scorer scorer.py:score` calls it as it would your own."""

import operator
import re

OPERATIONS = {"+": operator.add, "-": operator.sub, "times": operator.mul}


def score(prompt: str, response: str) -> int:
    """1 if the last number in the response is the answer to a prompt such as "What is 7 times 8?"."""
    left, operation, right = prompt.removeprefix("What is ").removesuffix("?").split()
    answer = OPERATIONS[operation](int(left), int(right))
    return int(re.findall(r"\d+", response)[-1:] == [str(answer)])
