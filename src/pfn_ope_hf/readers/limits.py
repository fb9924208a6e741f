"""The largest input that the readers take."""

from ..modeling.limits import MAX_ROWS as MAX_ROWS

MAX_FILE_BYTES = 2**30  # of a file or a folder: on disk, and again once unpacked
MAX_SHARDS = 10_000
MAX_COLUMNS = 20_000
MAX_FIELD_CHARS = 5_000_000
MAX_NESTING = 64
MAX_SYSTEMS = 1_000
MAX_REWARDS = 200
MAX_SEGMENTS = 200

TOO_LARGE = f"is over the limit of {MAX_FILE_BYTES // 2**30} GiB. Pass a random sample of its rows."
TOO_MANY_ROWS = f"has more than {MAX_ROWS:,} rows, which is the limit. Pass a random sample of them."
TOO_MANY_COLUMNS = f"has more than {MAX_COLUMNS:,} columns, which is the limit. Keep only those that are needed."
TOO_LONG = f"is longer than {MAX_FIELD_CHARS:,} characters, which is the limit. Shorten it or remove the row."
TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, which is the limit. Keep only the fields that are needed."
