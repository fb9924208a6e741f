"""What is pinned about each public table. `recipes/NAME.json` holds it, or `NAME.references.json` for references."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...modeling.errors import InputError

RECIPES = Path(__file__).parent / "recipes"
# A kind of table -> its folder. They are built in this order, since references are made for a pool that is built.
FOLDERS = {"pool": "{split}", "references": "references/{split}", "scores": "scores/{split}", "pairwise": "pairwise"}


@dataclass(frozen=True)
class Recipe:
    name: str  # references have the name of their pool
    split: str  # "train" or "test"
    permissive: bool  # whether the source states a permissive licence that covers the texts too
    repository: str  # OWNER/NAME on GitHub
    commit: str
    about: dict[str, Any]  # the licence, the scorer, the group and the rewards, as the table's JSON gives them
    converter: str  # MODULE:FUNCTION in `converters`
    rows_sha256: str  # the `digest` of the table that the files convert to
    download_bytes: int
    files: dict[str, str]  # a path in the repository -> the file's SHA-256
    kind: str = "pool"  # one of FOLDERS
    options: dict[str, Any] = field(default_factory=dict)  # the converter's arguments, after the files
    max_prompts: int | None = None  # if set, rows without the main reward are dropped, then prompts are chosen by hash
    max_responses: int = 1  # of one system to one prompt: the first that the converter gives
    without_prompts: list[str] = field(default_factory=list)  # ids that scores or pairwise verdicts leave out

    @property
    def folder(self) -> str:
        return FOLDERS[self.kind].format(split=self.split)

    @property
    def source(self) -> str:
        return f"https://github.com/{self.repository}"

    @property
    def rewards(self) -> list[str]:
        """The columns of rewards; the first is the main one."""
        return list(self.about["rewards"])


def read_recipes() -> dict[str, Recipe]:
    """By the name of the file, in the order of building, with those for training first in each kind."""
    paths = RECIPES.glob("[!.]*.json")
    recipes = [(path.stem, Recipe(path.name.partition(".")[0], **json.loads(path.read_bytes()))) for path in paths]
    return dict(
        sorted(recipes, key=lambda item: (list(FOLDERS).index(item[1].kind), item[1].split != "train", item[0]))
    )


def choose_recipes(names: Sequence[str], only_permissive: bool) -> list[Recipe]:
    """Those that are named, with their references, or all if none is.

    A permissive pool's references may not be permissive. They are then left out, without an error.
    """
    recipes = read_recipes()
    known = dict.fromkeys(recipe.name for recipe in recipes.values())
    for name in names:
        if name not in known:
            raise InputError(f"There is no public table {name!r}. Choose from {', '.join(known)}.")
        if only_permissive and not recipes[name].permissive:
            raise InputError(
                f"{name} is not permissive (licence: {recipes[name].about['licence']}). "
                "Leave it out, or drop --permissive."
            )
    chosen = [recipe for recipe in recipes.values() if recipe.name in (names or known)]
    return [recipe for recipe in chosen if recipe.permissive or not only_permissive]
