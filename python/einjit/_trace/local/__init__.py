"""Arrays that a traced function makes, and that stay NumPy's until a traced value is written."""

# Importing these gives the two array types their methods.
from einjit._trace.local import methods, promotion  # noqa: F401
