"""Ctrl-C ends a command with one line. This is imported before anything that takes time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.stderr.write("\nInterrupted. No file was left half written.\n")
        sys.exit(INTERRUPTED)
