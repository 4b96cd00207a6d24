"""The errors that the command line reports in one message, with no traceback."""


class CRLMazeError(Exception):
    """A failure whose message names its cause."""


class InputError(CRLMazeError, ValueError):
    """A setting, map description or argument is not allowed."""


class DamagedRunError(CRLMazeError):
    """A stored result is incomplete or differs from its checksum."""


class NewerFormatError(CRLMazeError):
    """A stored result comes from a later release."""


class EngineError(CRLMazeError):
    """A ViZDoom process keeps dying or hanging."""


class DivergedError(CRLMazeError):
    """The training loss is not finite."""
