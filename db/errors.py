"""What the store raises, and what it warns of."""

from specs.errors import UserError


class StoreError(UserError):
    """The store cannot be used as asked. The message is one line for the user."""


class StoreDamaged(UserWarning):
    """A file of the store was damaged or missing. The message says whether rows were lost."""
