"""The command line: thin verbs over the API. All printing happens in this package."""

import importlib
from typing import Any

import click

from toyfast import __version__
from toyfast.errors import ToyfastError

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


class Refusal(click.ClickException):
    exit_code = 2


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
        try:
            return super().invoke(ctx)
        except ToyfastError as error:
            raise Refusal(str(error)) from error


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="toyfast")
def main() -> None:
    """Did this checkpoint get better, or did it learn what the judge likes?"""
