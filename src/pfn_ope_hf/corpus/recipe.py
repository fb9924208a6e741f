"""What is pinned about each public pool. `recipes/NAME.json` holds it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError

RECIPES = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class Recipe:
    name: str
    split: str  # "train" or "test"
    permissive: bool  # whether the source states a permissive licence that covers the texts too
    repository: str  # OWNER/NAME on GitHub
    commit: str
    about: dict[str, Any]  # the licence, the scorer, the group and the rewards, as the pool's JSON gives them
    converter: str  # MODULE:FUNCTION in `converters`
    rows_sha256: str  # the `digest` of the table that the files convert to
    download_bytes: int
    files: dict[str, str]  # a path in the repository -> the file's SHA-256
    options: dict[str, Any] = field(default_factory=dict)  # the converter's arguments, after the files
    max_prompts: int | None = None  # if set, rows without the main reward are dropped, then prompts are chosen by hash
    max_responses: int = 1  # of one system to one prompt: the first that the converter gives

    @property
    def source(self) -> str:
        return f"https://github.com/{self.repository}"

    @property
    def rewards(self) -> list[str]:
        """The columns of rewards; the first is the main one."""
        return list(self.about["rewards"])


def read_recipes() -> dict[str, Recipe]:
    """By name, the training pools first."""
    recipes = [Recipe(name=path.stem, **json.loads(path.read_bytes())) for path in RECIPES.glob("[!.]*.json")]
    recipes.sort(key=lambda recipe: (recipe.split != "train", recipe.name))
    return {recipe.name: recipe for recipe in recipes}


def choose_recipes(names: Sequence[str], only_permissive: bool) -> list[Recipe]:
    """Those that are named or, if none is, all that are allowed."""
    recipes = read_recipes()
    for name in names:
        if name not in recipes:
            raise InputError(f"There is no public pool {name!r}. Choose from {', '.join(recipes)}.")
        if only_permissive and not recipes[name].permissive:
            raise InputError(
                f"{name} is not permissive (licence: {recipes[name].about['licence']}). "
                "Leave it out, or drop --permissive."
            )
    chosen = [recipes[name] for name in dict.fromkeys(names or recipes)]
    return [recipe for recipe in chosen if recipe.permissive or not only_permissive]
