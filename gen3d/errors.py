"""The errors that a user can put right. The command line prints them and exits with 2."""

import difflib
from collections.abc import Iterable


class Gen3dError(Exception):
    """A mistake in a command, a setting or an input, with a message that says what to do."""


class ShapeError(Gen3dError):
    """One shape cannot be used. In a folder it is skipped and listed; alone it stops the command."""


def unknown(what: str, name: str, known: Iterable[str]) -> Gen3dError:
    """The error for a mistyped name, with the nearest real one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return Gen3dError(f"Unknown {what} '{name}'.{hint} The choices are: {listed or 'none'}.")
