"""The loop of ask and tell: which runs and labels to buy, what has been paid for, and when to stop."""
