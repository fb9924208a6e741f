"""The miniature's rule-scored rewards, for `pfn-ope pool score --function`. None is the length, which is withheld."""

import re

WORD = re.compile(r"\w+")


def rules(prompt: str, response: str) -> dict[str, float]:
    words, asked = WORD.findall(response), set(WORD.findall(prompt.lower()))
    lower, count = [word.lower() for word in words], max(len(words), 1)
    return {
        "new_words": sum(word not in asked for word in lower) / count,
        "varied": len(set(lower)) / count,
        "specific": sum(word[0].isupper() or word[0].isdigit() for word in words) / count,
        "plain": -sum(map(len, words)) / count,
        "finished": response.rstrip().endswith((".", "!", "?")),
    }
