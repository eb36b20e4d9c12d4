"""Expected failures. Each message names the file or device, the cause and the next step."""


class HarnessError(Exception):
    """The root of all expected failures; a command prints it as one line and exits 2."""


class InputError(HarnessError):
    """A file, an option or the set-up is wrong, and the user can mend it."""


class ModelFault(HarnessError):
    """This model does not build, run or converge, and would not on another board."""


class DeviceFault(HarnessError):
    """A device failed. That says nothing about the model that it was measuring."""
