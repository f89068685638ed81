"""What goes to standard error (notes, errors and progress), and bytes for standard output."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PROGRESS_DELAY = 0.5  # Seconds of work before a progress bar is worth showing.


def printable(text: object) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def note(message: str, kind: str = "note") -> None:
    """Write one line to standard error."""
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def write_out(parts: Iterable[bytes]) -> None:
    """Write UTF-8 to standard output whatever its encoding, or text if it has no byte buffer."""
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    else:
        sys.stdout.writelines(part.decode() for part in parts)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None] | None]:
    """Show a bar on a terminal while long work runs. Yield a function that sets its label."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(doing, total=None)
    delay = threading.Timer(_PROGRESS_DELAY, bar.start)
    delay.start()
    try:
        yield lambda words: bar.update(task, description=words)
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()
