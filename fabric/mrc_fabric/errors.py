"""The errors that every package raises. Their text is written for the user."""


class MrcError(Exception):
    """Something ran and failed."""


class InputError(MrcError):
    """Nothing ran: the input is wrong, or a prerequisite is missing."""


def printable(text: str) -> str:
    """A user's text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def excerpt(text: str, most: int = 60) -> str:
    """A user's text, fit to stand in a message of one line."""
    return printable(text[:most]) + ("..." if len(text) > most else "")


def quoted(value: object) -> str:
    return "nothing" if value is None else excerpt(repr(value))


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    return cause if error.filename is None else f"{printable(str(error.filename))}: {cause}"
