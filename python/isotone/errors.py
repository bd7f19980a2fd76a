"""What Isotone raises."""


class Error(Exception):
    """The job could not be done. The message names the cause."""


class UsageError(Error, ValueError):
    """An argument or a setting is invalid."""


class TooLongError(Error, ValueError):
    """The input does not fit the context."""


class IsotoneWarning(UserWarning):
    """The job goes on, but not quite as it was asked for."""


def from_status(status: int, message: bytes) -> Exception:
    """The exception for a status of the C API."""
    kinds: dict[int, type[Exception]] = {2: TooLongError, 3: UsageError, 5: MemoryError}
    return kinds.get(status, Error)(message.decode(errors="replace"))
