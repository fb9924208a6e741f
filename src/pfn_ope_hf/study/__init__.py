"""Several candidates, rewards and segments at once."""
