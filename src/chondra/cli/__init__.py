"""The ``chondra`` command. Each subcommand is a thin call of the public function of the same name."""

import sys

import typer

from chondra.cli import commands
from chondra.errors import InputError

app = typer.Typer(
    help="Bones and cartilage from knee MRI. Research software, not a medical device.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    commands.demo,
    commands.segment,
    commands.contour,
    commands.train,
    commands.evaluate,
    commands.crossval,
    commands.simulate,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        status = app(arguments or ["--help"], prog_name="chondra", standalone_mode=False)
    except (InputError, OSError) as error:
        status = _refuse(str(error), 1)
    except typer.TyperException as error:
        status = _refuse(f"{error.format_message()} See --help.", 2)
    sys.exit(status or 0)


def _refuse(message: str, status: int) -> int:
    print("chondra:", *message.split(), file=sys.stderr)
    return status
