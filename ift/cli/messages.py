"""How every command reports mistakes, warnings and interruption: one line, no traceback."""

import os
import warnings
from typing import Any

import click

from ift.cli.interruption import interruptible
from ift.text import printable

NOT_CONVERGED = 3


def say(text: str) -> None:
    """Print a line, without the control characters that a file may have put in it."""
    click.echo(printable(text))


class FriendlyGroup(click.Group):
    """Turns the library's errors into messages, unless IFT_DEBUG is set."""

    def invoke(self, ctx: click.Context) -> Any:
        if os.environ.get("IFT_DEBUG"):
            return super().invoke(ctx)
        try:
            with interruptible(), warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except click.exceptions.Exit, click.Abort, BrokenPipeError:
            raise
        except MemoryError as error:
            raise click.ClickException("out of memory: try a smaller --shape") from error
        except OSError as error:
            text = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(printable(text)) from error
        except (ValueError, RuntimeError, ArithmeticError) as error:
            raise click.ClickException(printable(str(error))) from error


def _show_warning(message: Warning | str, *_where: Any, **_more: Any) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)
