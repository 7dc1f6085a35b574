"""Keep users' text from running as a formula in a spreadsheet."""

import re

FORMULA = re.compile(r"\s*([=@]|[-+](?!\d+$))")


def as_text(cell: object) -> object:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
