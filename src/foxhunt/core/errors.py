"""The errors that foxhunt raises on purpose. Each message names the cause and, where there is one, the fix."""


class FoxhuntError(Exception):
    """Base of every error below."""


class DataError(FoxhuntError, ValueError):
    """The data cannot be read, is ambiguous, or cannot support the job."""


class ConfigError(FoxhuntError, ValueError):
    """A setting is unknown, out of range, or contradicts another."""


class StoreError(FoxhuntError):
    """A run folder or saved model cannot be written or opened."""


class TrainingError(FoxhuntError):
    """Training produced a value that is not finite."""


class DataWarning(UserWarning):
    """The job goes on, but its data is not what the model knows."""
