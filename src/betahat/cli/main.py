"""The `betahat` command. Each subcommand imports its libraries only when it runs."""

import gc
import io
import os
import sys
import warnings
from typing import Annotated, Any

import typer

import betahat
from betahat.cli import compare, demo, fit, predict, simulate
from betahat.cli.groups import with_groups
from betahat.cli.streams import tell
from betahat.errors import BetahatError

app = typer.Typer(
    name="betahat",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
)
for command in (fit.fit, predict.predict, compare.compare, simulate.simulate, demo.demo):
    app.command()(with_groups(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"betahat {betahat.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Least squares, ridge and the lasso, with how sure the estimates are.

    \b
    Examples:
      betahat demo
      betahat fit homes.csv "price ~ area + district"
      betahat fit homes.csv "price ~ ." --method lasso --save model.json
      betahat predict model.json new.csv --interval prediction
    """


def run() -> None:
    # Importing makes many objects and no garbage; collecting meanwhile costs a tenth of a second.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = _show_warning
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except BetahatError as error:
        _fail(str(error), 2)
    except MemoryError:
        _fail("There is not enough memory for this model. Use fewer columns or levels.", 2)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"{error.strerror or error}.", 2)
    finally:
        gc.freeze()


def _fail(message: str, status: int) -> None:
    tell(f"Error: {message}")
    sys.exit(status)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    tell(f"Warning: {message}")
