"""The exceptions that the extension raises."""


class Error(Exception):
    """A failure caused by input. The message names the cause and the remedy."""

    __module__ = "burnish"


class ModelError(Error):
    """A model that cannot be loaded."""

    __module__ = "burnish"
