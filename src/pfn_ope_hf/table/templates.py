"""Finds prompts that are variants of one template, where the user has named no clusters."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np

from ..modeling.table import Indices

ALIKE = 0.7  # the cosine of two variants' words, without digits and without the words that most prompts have
FEWEST_TEMPLATES, FEWEST_VARIANTS = 5, 3  # fewer templates are the tasks of a test set, and no sample of templates
MOST_TRIED = 500  # prompts, as the first of a template
READ_CHARACTERS = 1000  # of each end of a prompt
_WORD = re.compile(r"[^\W\d]+")


def find_templates(prompts: Sequence[str]) -> Indices | None:
    """For distinct prompts, a number that the variants of a template share. None unless most prompts are variants."""
    own = [set(_WORD.findall(f"{text[:READ_CHARACTERS]} {text[-READ_CHARACTERS:]}".casefold())) for text in prompts]
    having = defaultdict(list)
    for place, words in enumerate(own):
        for word in words:
            having[word].append(place)
    telling = {word: np.array(places) for word, places in having.items() if len(places) <= len(prompts) / 2}
    sizes, groups = np.array([len(words & telling.keys()) for words in own]), np.full(len(prompts), -1)
    for first in islice((place for place in np.flatnonzero(sizes) if groups[place] < 0), MOST_TRIED):
        places, shared = np.unique(
            np.concatenate([telling[word] for word in own[first] & telling.keys()]), return_counts=True
        )
        groups[places[(groups[places] < 0) & (shared >= ALIKE * np.sqrt(sizes[places] * sizes[first]))]] = first
    alone = np.arange(len(groups))
    _, groups, counts = np.unique(np.where(groups < 0, alone, groups), return_inverse=True, return_counts=True)
    templates = counts[counts >= FEWEST_VARIANTS]
    return groups if len(templates) >= FEWEST_TEMPLATES and templates.sum() >= len(prompts) / 2 else None
