"""The errors that every package raises. Their text is written for the user."""


class MrcError(Exception):
    """Something ran and failed."""


class InputError(MrcError):
    """Nothing ran: the input is wrong, or a prerequisite is missing."""
