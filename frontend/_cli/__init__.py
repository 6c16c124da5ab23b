"""The `anfjit` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from anfjit._cli import commands
from anfjit._cli.inputs import ProgramError, UsageError
from anfjit.ir.errors import CompileError, FormatError, PipelineError

_STATUSES = "exit status: 0 done, 1 failed (for `diff`: the stages differ), 2 misused"
_ARGUMENT = "a .npy file, a type such as 'f32[128,64]' for random numbers, or a Python literal"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "anfjit", description="Run, inspect and rewrite compiled functions.", epilog=_STATUSES
    )
    group = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., int | None], within: Any = group) -> argparse.ArgumentParser:
        own = within.add_parser(run.__name__.strip("_"), help=run.__doc__, description=run.__doc__)
        own.set_defaults(command=run)
        return own

    def compiling(run: Callable[..., int | None]) -> argparse.ArgumentParser:
        own = command(run)
        own.add_argument("target", help="file.py:function, a saved graph or model, or an .ir text")
        own.add_argument("arguments", nargs="*", metavar="argument", help=_ARGUMENT)
        own.add_argument("-p", "--pipeline", help="a built-in name or a YAML file")
        own.add_argument("--strict", action="store_true", help="leave nothing to Python")
        own.add_argument("--seed", type=int, default=0, help="of random arguments (default: 0)")
        return own

    compiling(commands.run).add_argument(
        "-o", "--output", help="save the result: an array as .npy, or a tuple of them as .npz"
    )
    compiling(commands.dump).add_argument(
        "-o", "--output", default="dump", help="the folder (default: dump)"
    )
    compiling(commands.explain)
    compiling(commands.profile).add_argument(
        "-o", "--output", metavar="FOLDER", help="also write a dump, whose page shows the times"
    )

    diff = command(commands.diff)
    diff.add_argument("before", help="a stage's file; with --dump, the name of an action or a pass")
    diff.add_argument("after", nargs="?", help="likewise; left out, the stage before is compared")
    diff.add_argument("-d", "--dump", metavar="FOLDER", help="where the stages' files are")

    opt = command(commands.opt)
    opt.add_argument("file", help="a graph as text or saved, or - for standard input")
    opt.add_argument("--passes", help="names separated by commas (default: those of `optimize`)")
    opt.add_argument("-o", "--output", help="write the text there")

    def family(name: str, summary: str) -> Any:
        own = group.add_parser(name, help=summary, description=summary)
        return own.add_subparsers(required=True, metavar="COMMAND")

    pipelines = family("pipelines", "List, show and check pipelines.")
    command(commands.list_, pipelines)
    command(commands.show, pipelines).add_argument("pipeline", help="a name or a YAML file")
    command(commands.check, pipelines).add_argument("files", nargs="+", metavar="file")
    command(commands.schema, pipelines)
    cache = family("cache", "Look at or empty the disk cache.")
    command(commands.info, cache)
    command(commands.clear, cache)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a letter of the user's
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    if rest and ("arguments" not in options or any(word.startswith("--") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # argparse stops collecting them at the first option
        options.arguments = [*options.arguments, *rest]
    try:
        return options.command(options) or 0
    except UsageError as error:
        commands.complain(error)
        return 2
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CompileError, FormatError, PipelineError, ProgramError, OSError) as error:
        commands.complain(error)
        return 1
    except KeyboardInterrupt:
        return 130
