"""`pfn-ope pool`."""

import argparse
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from ..modeling.errors import InputError
from ..readers.formats import FORMATS
from ..readers.log import Layout
from ..report.wording import one_line
from . import options

Parser = argparse.ArgumentParser
Arguments = argparse.Namespace

_RESUMES = "Run it again to resume, or under `accelerate launch -m pfn_ope_hf` to divide the work."


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "build a pool of scored responses to train on"
    parser = subparsers.add_parser("pool", help=summary, description=summary)
    stages = parser.add_subparsers(title="stages", metavar="STAGE", required=True)

    def stage(name: str, run: Callable[[Arguments], None], pool: str, summary: str, more: str = "") -> Parser:
        parser = stages.add_parser(name, help=summary, description=f"{summary}. {more}")
        parser.add_argument("pool", type=Path, metavar="POOL", help=pool)
        parser.set_defaults(run=run)
        return parser

    one, several = "NAME.parquet", "NAME.parquet, or a folder of them"
    _generate_options(stage("generate", _generate, one, "add one LLM's responses", _RESUMES))
    _score_options(stage("score", _score, one, "add a reward model's or a function's scores", _RESUMES))
    _import_options(stage("import", _import, one, "add scored logs"))
    _embed_options(stage("embed", _embed, several, "embed ahead of training", _RESUMES))
    stage("info", _info, several, "show what a pool holds")


def _generate_options(parser: Parser) -> None:
    group = parser.add_argument_group("the prompts")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--prompts", type=Path, metavar="FILE", help="JSONL, CSV, Parquet or Excel")
    add("--dataset", metavar="ID", help="a Hub data set")
    add = group.add_argument
    add("--subset", metavar="NAME", help="of the data set")
    add("--split", default="train", metavar="NAME", help="of the data set (default: train)")
    add("--prompt-column", metavar="COLUMN")
    add("--limit", type=options.count, metavar="N", help="only N prompts, chosen by hash")
    add("--responses", type=options.count, default=8, metavar="K", help="for each prompt (default: 8)")
    add = parser.add_argument_group("the LLM").add_argument
    add("--model", required=True, metavar="ID", help="a Hub id, a folder, or the server's name for it")
    add("--name", help="of the system in the pool (default: the model's)")
    add("--system-prompt", metavar="TEXT")
    add("--temperature", type=options.finite, default=1.0, metavar="T", help="0 is greedy (default: 1)")
    add("--top-p", type=options.finite, default=1.0, metavar="P", help="default: 1")
    add("--max-tokens", type=options.count, default=512, metavar="N", help="of a response (default: 512)")
    add("--seed", type=int, default=0)
    add("--server", metavar="URL", help="an OpenAI-compatible server; its key is read from OPENAI_API_KEY")
    add("--share-prefixes", action="store_true", help="run a local model once for responses that begin alike: faster")
    _model_options(add, batch_size=32)


def _score_options(parser: Parser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--model", metavar="ID", help="a sequence-classification model: a Hub id or a folder")
    add("--function", metavar="FILE.py:NAME", help="NAME(prompt, response) gives a number, None, or a dict of those")
    add = parser.add_argument
    add("--name", help="the columns are reward_NAME or reward_NAME_HEAD (default: the model's or the function's)")
    add("--heads", nargs="+", metavar="HEAD", help="a name for each of the model's outputs (default: its labels)")
    add("--likelihood", action="store_true", help="--model is a language model: a response's mean log-probability")
    add("--response-only", action="store_true", help="the model reads the response without the prompt")
    add("--max-tokens", type=options.count, default=4096, metavar="N", help="that the model reads (default: 4096)")
    _model_options(add, batch_size=8)


def _model_options(add: Callable[..., object], batch_size: int) -> None:
    add("--revision", help="of the model on the Hub")
    add(
        "--batch-size",
        type=options.count,
        default=batch_size,
        metavar="N",
        help="responses at once (default: %(default)s)",
    )
    add("--trust-remote-code", action="store_true", help="run the code that the model brings")


def _import_options(parser: Parser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help="any scored file that `pfn-ope estimate` reads")
    add("--reward", action="append", default=[], metavar="COLUMN", help="repeat for several; the first is the main one")
    add("--one-system", action="store_true", help="read each file as one system, named after the file")
    add("--join-on", choices=["id", "prompt"], help="default: the id where every row has one, else the prompt")
    add("--format", choices=FORMATS, metavar="NAME", help=f"{', '.join(FORMATS)} (default: by content)")
    options.add_score_of_option(add)
    options.add_column_options(add, "in every LOG")


def _embed_options(parser: Parser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--config", type=Path, metavar="FILE", help="for pretraining by this TOML file")
    add("--checkpoint", metavar="FOLDER_OR_ID", help="for fine-tuning this checkpoint (default: the bundled one)")


def _generate(a: Arguments) -> None:
    _check_generate(a)
    from ..pools.generate import generate, open_generator
    from ..pools.llm import LLM
    from ..pools.prompts import choose_prompts, dataset_prompts, file_prompts
    from ..pools.shards import together

    llm = LLM(a.model, a.revision, a.system_prompt, a.temperature, a.top_p, a.max_tokens, a.seed)
    generator = open_generator(llm, a.server, a.trust_remote_code, a.share_prefixes)
    if a.prompts:
        texts = file_prompts(a.prompts, a.prompt_column)
    else:
        texts = dataset_prompts(a.dataset, a.subset, a.split, a.prompt_column)
    prompts, note = choose_prompts(texts, a.limit)
    _make_room(a.pool)
    with together() as processes:
        processes.print(note)
        with options.writing(a.pool):
            done = generate(a.pool, a.name or Path(a.model).name, llm, prompts, a.responses, generator, a.batch_size)
        processes.print(one_line(done))


def _check_generate(a: Arguments) -> None:
    if a.temperature < 0 or not 0 < a.top_p <= 1:
        raise InputError("give a --temperature of 0 or more, and a --top-p above 0 and at most 1.")
    if a.server and (a.revision or a.trust_remote_code):
        raise InputError("--revision and --trust-remote-code are for a local model. Give them to the server instead.")
    if a.server and a.share_prefixes:
        raise InputError("--share-prefixes is for a local model. Leave it out.")


def _score(a: Arguments) -> None:
    if a.function and (a.likelihood or a.response_only):
        raise InputError("--likelihood and --response-only are for a --model. Leave them out.")
    if a.likelihood and a.heads:
        raise InputError("--likelihood gives one reward, so it takes no --heads. Name it with --name.")
    from ..pools.score import PoolScorer, score
    from ..pools.shards import together

    scorer: PoolScorer
    if a.function:
        from ..pools.reward_function import RewardFunction

        scorer = RewardFunction(a.function)
    elif a.likelihood:
        from ..pools.likelihood import Likelihood

        scorer = Likelihood(a.model, a.revision, a.max_tokens, a.batch_size, a.trust_remote_code, a.response_only)
    else:
        from ..pools.reward_model import RewardModel

        scorer = RewardModel(
            a.model, a.revision, a.heads, a.max_tokens, a.batch_size, a.trust_remote_code, a.response_only
        )
    with together() as processes, options.writing(a.pool):
        processes.print(one_line(score(a.pool, a.name or scorer.name, scorer)))


def _import(a: Arguments) -> None:
    from ..pools.importing import import_logs

    columns, words = options.named_columns(a), options.word_scores(a)
    layout = Layout(a.format, options.encodings(a, a.logs[0]), columns, rewards=tuple(a.reward), word_scores=words)
    layout = replace(layout, one_system=a.one_system, error_means=a.error_means)
    _make_room(a.pool)
    with options.writing(a.pool):
        notes = import_logs(a.pool, a.logs, layout, a.join_on)
    print(*map(one_line, notes), _summary(a.pool), sep="\n")


def _embed(a: Arguments) -> None:
    from ..estimator import Estimator
    from ..pools.embed import load_pool_for
    from ..pools.shards import together
    from ..pools.table import find_pools
    from ..train.config import RunConfig
    from ..train.data import embed_pool

    if a.config:
        run = RunConfig.read(a.config)
        encoder, embed = asdict(run.encoder), partial(embed_pool, run)
    else:
        processor = Estimator.from_pretrained(a.checkpoint).processor
        encoder, embed = processor.encoder, partial(load_pool_for, processor)
    with together() as processes:
        for path in find_pools(a.pool):
            records = embed(path).records
            size, cut = records.nbytes / 1e6, records["truncated"].sum()
            done = (
                f"{path}: {len(records):,} texts are embedded with {encoder['name']}, in {size:,.1f} MB; "
                f"{cut:,} were cut at {encoder['max_tokens']:,} tokens."
            )
            processes.print(one_line(done))


def _info(a: Arguments) -> None:
    from ..pools.table import find_pools

    print(*map(_summary, find_pools(a.pool)), sep="\n\n")


def _summary(pool: Path) -> str:
    from ..pools.summary import summarise_pool

    lines, systems = summarise_pool(pool)
    table = systems.rename(index=one_line, columns=one_line).to_string(float_format="{:.4g}".format)
    return "\n".join([*map(one_line, lines), table])


def _make_room(pool: Path) -> None:
    if pool.suffix != ".parquet":
        raise InputError(f"{pool} is not the name of a pool. Write it as FOLDER/NAME.parquet.")
    with options.writing(pool):
        pool.parent.mkdir(parents=True, exist_ok=True)
    options.check_output(pool)
