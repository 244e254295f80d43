"""The stated limits. docs/limits.md lists them for users."""

MAX_RANK = 32
MAX_ELEMENTS = 2**48
MAX_PRODUCT_SIZE = 2**31 - 1024  # per dimension; a last, partial tile still has 32-bit coordinates
MAX_SORTED_LENGTH = 2**31 - 1
MAX_HEAD_SIZE = 512
MAX_PLAN_OPERATIONS = 200_000

# Past these, the engine submits by itself.
MAX_PENDING_OPERATIONS = 1024
MAX_PENDING_UPLOAD_BYTES = 2**29

# Past this, submit waits. It stays under the depth at which the driver blocks and ignores Ctrl-C.
MAX_IN_FLIGHT = 512
