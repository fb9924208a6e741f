"""What rows and rewards must stay within. The file readers check the same, before numpy is loaded."""

MAX_ROWS = 1_000_000
MAX_HISTORY = 100  # past systems
MAX_CANDIDATES = 100  # of one decision
MAX_REFERENCES = 8  # of one prompt, that the network reads
MAX_SIGNALS = 32
MAX_TEXTS_READ = 300_000  # of prompts and responses; the rows past that count through their rewards alone
MAX_MAGNITUDE = 1e150  # of a reward, whose square must be finite


def is_outside(reward: float, low: float, high: float) -> bool:
    """Whether a reward lies outside a stated range. NaN does not."""
    slack = 1e-6 * (high - low)  # 0.1 as a float32 is a little over 0.1
    return reward < low - slack or reward > high + slack
