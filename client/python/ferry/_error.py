"""The one exception that the package raises."""


class Error(Exception):
    """A failure. `code` is the name of a gRPC status code, such as "INVALID_ARGUMENT"."""

    def __init__(self, message: str, code: str = "INVALID_ARGUMENT") -> None:
        super().__init__(message)
        self.code = code

    @property
    def retryable(self) -> bool:
        """Whether the same call may succeed later: the server was out of reach, or busy."""
        return self.code == "UNAVAILABLE"


Error.__module__ = "ferry"
