class Error(Exception):
    """What Boxkiln raises. The message names the file or node, and the cause."""

    __module__ = "boxkiln"


class InvalidInputError(Error, ValueError):
    """A file, picture, shape or option is wrong."""

    __module__ = "boxkiln"


class UnsupportedError(Error):
    """The input is valid, but Boxkiln cannot run it."""

    __module__ = "boxkiln"


class SystemFaultError(Error):
    """The device, a library or the operating system failed."""

    __module__ = "boxkiln"
