"""Which responses to label, what has been paid for, and when to stop."""
