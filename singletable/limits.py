"""DynamoDB's own limits, how it counts capacity, and the version of its API that they hold for."""

from math import ceil

API = "DynamoDB_20120810"

# These patterns read alike in Python, Terraform and CloudFormation.
NAME_CHARACTERS = "A-Za-z0-9_.-"  # of a table or an index
SHORTEST_NAME, LONGEST_NAME = 3, 255
NAME = f"[{NAME_CHARACTERS}]{{{SHORTEST_NAME},{LONGEST_NAME}}}"
KMS_KEY_ARN = "arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]+:key/[A-Za-z0-9_-]+"

ITEM_BYTES = 409_600
PARTITION_KEY_BYTES = 2048
SORT_KEY_BYTES = 1024
KEY_NAME_BYTES = 255
NESTING_LEVELS = 32

NUMBER_DIGITS = 38
SMALLEST_EXPONENT = -130
LARGEST_EXPONENT = 125

GLOBAL_INDEXES = 20
LOCAL_INDEXES = 5
ATTRIBUTES_PER_KEY = 4
PROJECTED_PER_INDEX = 20
PROJECTED_PER_TABLE = 100
TAGS = 50
SCAN_SEGMENTS = 1_000_000
PARTITION_READ_UNITS = 3000  # a second
PARTITION_WRITE_UNITS = 1000
TTL_REACH_SECONDS = 5 * 365 * 86_400  # an item whose expiry is further past is never deleted

EXPRESSION_BYTES = 4096
EXPRESSION_OPERATORS = 300  # functions, AND, OR and NOT count too
IN_OPERANDS = 100

REQUEST_BYTES = 16_000_000  # of JSON; the smaller reading of AWS's 16 MB
BATCH_GET_KEYS = 100
BATCH_WRITE_ITEMS = 25
TRANSACTION_ACTIONS = 100
TRANSACTION_BYTES = 4 * 1024 * 1024

READ_UNIT_BYTES = 4096
WRITE_UNIT_BYTES = 1024
PAGE_BYTES = 1024 * 1024


def read_units(size: float, *, consistent: bool) -> float:
    """The cost of reading so many bytes. A read that finds nothing pays too."""
    return max(1, ceil(size / READ_UNIT_BYTES)) * (1 if consistent else 0.5)


def write_units(size: float) -> int:
    """The cost of writing an item of so many bytes, outside a transaction."""
    return max(1, ceil(size / WRITE_UNIT_BYTES))


def entry_writes(*, was_in: bool, is_in: bool, rekeyed: bool, rewritten: bool) -> int:
    """In an index: one to add, remove or rewrite an item's entry, and two if its key changes."""
    return was_in + is_in if rekeyed or not (was_in and is_in) else int(rewritten)


STREAM_SECONDS = 24 * 3600
