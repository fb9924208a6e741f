"""Fills a template, as one HTML page that needs no other file, no network and no script."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import __version__
from .wording import visible

_SHOWN_CHARS = 3000


def fill_template(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("pfn_ope_hf.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["excerpt"] = _excerpt
    return environment.get_template(template).render(version=__version__, **values)


def _excerpt(text: str) -> str:
    rest = len(text) - _SHOWN_CHARS
    return f"{text[:_SHOWN_CHARS]}\n[{rest:,} more characters]" if rest > 0 else text or "[empty]"
