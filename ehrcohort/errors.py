"""The one error that users are meant to read."""


class WardlensError(Exception):
    """A problem the user can fix. Its message names the cause and is shown without a traceback."""


def plain_message(error: Exception) -> str | None:
    """The words for a problem that the user can fix, such as a full disk. None for a fault of our own."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error) if isinstance(error, WardlensError) else None
