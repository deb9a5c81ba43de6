"""Every error that htco raises on purpose. Each message gives a cause and a remedy."""

is_a_command = False  # `htco` sets this as it starts, so that messages name flags and not keywords


class HtcoError(Exception):
    """The base of all htco errors. Commands exit with 1."""


class InputError(HtcoError):
    """A file, option, setting or name cannot be used as given. Commands exit with 2."""


class UnavailableError(HtcoError):
    """The schedd, the service or the database cannot be reached. Nothing was lost."""
