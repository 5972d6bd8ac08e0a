"""The command line: thin verbs over the API. All printing happens in this package."""

import gc
import importlib
import io
import os
import sys
import traceback
from typing import Any

import click

from toyfast import __version__
from toyfast.errors import ToyfastError
from toyfast.report import printable

# Each verb's module in this package, and its command there. A module is imported only when its verb runs.
VERBS = {
    "demo": "demo:demo",
    "audit": "audit:audit",
    "review": "review:review",
    "probe": "probe:probe",
    "import-task": "import_task:import_task",
    "diff": "diff:diff",
    "diff-eval": "diff:diff_eval",
    "sample": "sample:sample",
    "score": "score:score",
    "dashboard": "dashboard:dashboard",
    "search": "search:search",
    "features": "features:features",
    "lens": "lens:lens",
    "game": "game:game",
}


# Left to itself, each of these would exit 1, which under --gate is a verdict.
_INTERNAL_ERROR, _INTERRUPTED, _PIPE_CLOSED = 70, 130, 141


class Refusal(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            return None
        module, _, name = VERBS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a model may write what the locale lacks
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            # Python would try to write what is left once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_PIPE_CLOSED)
        except (ToyfastError, OSError) as error:
            raise Refusal(str(error)) from error
        except MemoryError as error:
            raise Refusal("out of memory; try fewer prompts or draws, or a smaller model") from error
        except Exception:
            click.echo(printable(traceback.format_exc()), err=True, nl=False)
            ctx.exit(_INTERNAL_ERROR)


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="toyfast")
def main() -> None:
    """Did this checkpoint get better, or did it learn what the judge likes?"""
    gc.set_threshold(50_000)  # verbs make many lists of tokens and next to no cycles
