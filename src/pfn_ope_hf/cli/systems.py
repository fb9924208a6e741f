"""The options of `decide` and `rank` that name systems to run on demand, and the systems that they make."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..modeling.errors import InputError
from ..pools.llm import LLM, TokenPrices
from ..readers.records import show, show_all
from ..scorers.limits import RUN_TIMEOUT
from ..storage.atomic import PRIVATE, atomic_path
from ..table.cases import Case
from . import options, output

if TYPE_CHECKING:
    from ..systems.harness import Context
    from ..systems.inspect_task import InspectTask
    from ..systems.system import Runnable

Settings = dict[str, str]

KINDS = {  # by the setting that names each kind, the others that it takes
    "function": (),
    "command": (),
    "inspect": ("model", "server", "price"),
    "server": ("model", "system-prompt", "template", "temperature", "max-tokens", "price"),
    "model": ("revision", "system-prompt", "template", "temperature", "max-tokens"),
}
MAX_TOKENS = 1024
_ABOUT = """A system's SETTINGs are one of: function=FILE.py:NAME;
model=NAME server=URL; model=HUB_ID; inspect=TASK model=NAME; or command="PROGRAM {prompts} {output}". A model also
takes system-prompt=FILE, template=FILE, temperature=0, max-tokens=1024 and price=IN,OUT for a million tokens."""


def add_run_option(add: Callable[..., object]) -> None:
    named = "a system to run only on the drawn prompts, as in `july function=agent.py:answer`; may be repeated"
    add("--run", dest="runs", nargs="+", action="append", default=[], metavar=("NAME", "SETTING"), help=named)


def add_options(parser: argparse.ArgumentParser, has_a_baseline: bool) -> None:
    add = parser.add_argument_group("more on --run", _ABOUT).add_argument
    add("--repeats", type=options.count, default=1, metavar="K", help="runs of each prompt in a full evaluation")
    if has_a_baseline:
        add("--run-baseline", nargs="+", metavar="SETTING", help="the baseline, which then runs what it lacks")
        add("--keep-partial", action="store_true", help="with --promote, do not complete the winner's run")
    add = parser.add_argument_group("money").add_argument
    add("--max-cost", type=_price, metavar="AMOUNT", help="a cap on the decision's cost; calls in flight count")
    add("--run-cost", type=_price, metavar="AMOUNT", help="of one run, where a system gives none")
    add("--label-cost", type=_price, metavar="AMOUNT", help="of one call of the scorer")
    add(
        "--judge-price", type=token_prices, metavar="IN,OUT", help="of a million tokens that the judge reads and writes"
    )


def _price(text: str) -> float:
    if (price := options.finite(text.strip().removeprefix("$"))) < 0:
        raise argparse.ArgumentTypeError(f"{text} is below 0")
    return price


def token_prices(text: str) -> TokenPrices:
    if len(prices := text.split(",")) != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not two prices, such as 2.5,10")
    return TokenPrices(*map(_price, prices))


def settings_by_system(arguments: argparse.Namespace, baseline: str) -> dict[str, Settings]:
    of_the_baseline = vars(arguments).get("run_baseline")
    given = [*([[baseline, *of_the_baseline]] if of_the_baseline else []), *arguments.runs]
    if len({name for name, *_ in given}) < len(given):
        raise InputError("--run names a system twice. Give each once.")
    return {name: _settings(name, words) for name, *words in given}


def _settings(name: str, words: list[str]) -> Settings:
    if odd := next((word for word in words if "=" not in word), None):
        raise InputError(f"--run {name}: {show(odd)} is no SETTING=VALUE. Name any files before --run.")
    settings = {key.replace("_", "-"): value for key, _, value in (word.partition("=") for word in words)}
    if not (kind := _kind(settings)):
        raise InputError("--run takes a name and then how to run it, as in `--run july function=agent.py:answer`.")
    if unknown := sorted(settings.keys() - {kind, "version", *KINDS[kind]}):
        takes = show_all([*KINDS[kind], "version"])
        raise InputError(f"--run {name}: {kind}= takes no {show(unknown[0])}. It takes {takes}.")
    if "model" in KINDS[kind] and "model" not in settings:
        raise InputError(f"--run {name}: {kind}= needs model=NAME too. Add it.")
    return settings


def _kind(settings: Settings) -> str | None:
    return next((kind for kind in KINDS if kind in settings), None)


def prompts_of_the_task(arguments: argparse.Namespace) -> Path:
    """Where no file is given, an Inspect task's dataset is written to one."""
    settings = _settings("the baseline", arguments.run_baseline) if arguments.run_baseline else {}
    if "inspect" not in settings:
        raise InputError("name the file of the baseline's results, or of the prompts. See `pfn-ope decide --help`.")
    task = _inspect_task(settings["inspect"])
    with options.writing(path := Path(f"{task.name}.prompts.jsonl")), atomic_path(path, PRIVATE) as draft:
        draft.write_text(task.prompts())
    return path


def _inspect_task(reference: str) -> "InspectTask":
    from ..systems.inspect_task import InspectTask

    return InspectTask(reference)


def open_systems(
    arguments: argparse.Namespace, by_system: dict[str, Settings], cases: list[Case], context: "Context"
) -> dict[str, "Runnable"]:
    from ..systems.version import digest

    systems = {}
    for name, settings in by_system.items():
        try:
            system = _open(arguments, settings, cases, context)
        except argparse.ArgumentTypeError as error:
            raise InputError(f"--run {name}: {error}.") from None
        systems[name] = replace(system, version=digest(settings["version"])) if "version" in settings else system
    return systems


def _open(arguments: argparse.Namespace, settings: Settings, cases: list[Case], context: "Context") -> "Runnable":
    from ..pools.reward_function import load_function
    from ..scorers.templates import read_prompt_file, read_template
    from ..systems.command import command_system
    from ..systems.function import function_systems
    from ..systems.model import Prompting, local_model, served_model

    workers, timeout = arguments.workers, arguments.timeout or RUN_TIMEOUT
    prices = token_prices(settings["price"]) if "price" in settings else None
    if "function" in settings:
        return function_systems({"": load_function(settings["function"], "function=")[0]}, workers, timeout)[""]
    if "command" in settings:
        return command_system(settings["command"], timeout, context)
    if "inspect" in settings:
        task = _inspect_task(settings["inspect"])
        return task.system(settings["model"], settings.get("server"), prices, (workers, timeout), context)
    files = {name: Path(settings[name]) for name in ("system-prompt", "template") if name in settings}
    sources = {name: (path, options.encoding_of(arguments, path)) for name, path in files.items()}
    llm = LLM(
        model=settings["model"],
        revision=settings.get("revision"),
        system_prompt=read_prompt_file(*sources["system-prompt"]) if "system-prompt" in files else None,
        temperature=_price(settings.get("temperature", "0")),
        max_tokens=options.count(settings.get("max-tokens", str(MAX_TOKENS))),
    )
    prompting = Prompting(llm, read_template(*sources["template"], cases, False) if "template" in files else None)
    if "server" not in settings:
        return local_model(prompting, arguments.trust_remote_code)
    if not settings["server"].startswith(("http://", "https://")):
        raise InputError("server= is not a URL. Write it as http://localhost:8000/v1.")
    return served_model(prompting, settings["server"], prices, workers, timeout, output.warn)
