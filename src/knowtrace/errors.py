"""What knowtrace raises for anything that a user can put right."""


class InputError(ValueError):
    """A file, table or option cannot be used. The message says where, why and what to do."""


class UnknownOptionError(InputError, TypeError):
    """A misspelt keyword, which Python's own functions report as a `TypeError`."""


class ForeignOptionError(UnknownOptionError):
    """A keyword that this model does not take, though another may."""


class ReadingNote(UserWarning):
    """Something that had to be assumed to read a log. The command line prints these itself."""
