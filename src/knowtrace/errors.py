"""The one exception that knowtrace raises for what a user can put right."""


class InputError(ValueError):
    """A file, table or option cannot be used. The message says where, why and what to do."""
