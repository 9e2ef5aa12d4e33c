"""The one argument by which long work reports its progress and can be cancelled."""

from collections.abc import Callable

Progress = Callable[[str], None]
"""Called in the outer loop of long work, with a line on what is being done.

An empty line means that the same is still going on. To cancel the work, it raises an exception,
which the work must let pass.
"""


def no_progress(activity: str) -> None:
    """The default `Progress`, which shows nothing and never cancels."""
