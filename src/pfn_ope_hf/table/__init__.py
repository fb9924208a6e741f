"""A caller's rows, with their chat messages, cases and history: checked once, and made into a `Table`."""
