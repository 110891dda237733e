"""The ``chondra`` command. Each subcommand is a thin call of the public function of the same name."""

import atexit
import gc
import logging
import sys

import typer

from chondra.cli import learning, measuring, scans
from chondra.errors import InputError
from chondra.findings import collected_findings

app = typer.Typer(
    help="Bones and cartilage from knee MRI. Research software, not a medical device.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(measuring.demo, measuring.analyze, scans.segment, scans.contour, scans.view, scans.info, scans.export),
    *(measuring.measure, measuring.change, measuring.relax),
    *(learning.train, learning.evaluate, learning.crossval, learning.simulate),
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    atexit.register(gc.freeze)  # the last collection of garbage takes a fifth of a second, for nothing
    compiling, printer = logging.getLogger("chondra.compiled"), logging.StreamHandler(sys.stdout)
    compiling.setLevel(logging.INFO)
    compiling.addHandler(printer)
    try:
        with collected_findings() as notes:
            status = app(arguments or ["--help"], prog_name="chondra", standalone_mode=False)
        for text in notes:
            _say(text)
    except MemoryError:
        status = _refuse("there is not enough memory; close other programs, or crop the scan", 1)
    except (InputError, OSError) as error:
        status = _refuse(str(error), 1)
    except typer.TyperException as error:
        status = _refuse(f"{error.format_message()} See --help.", 2)
    finally:
        compiling.removeHandler(printer)
    sys.exit(status or 0)


def _refuse(message: str, status: int) -> int:
    _say(message)
    return status


def _say(message: str) -> None:
    print("chondra:", *message.split(), file=sys.stderr)
