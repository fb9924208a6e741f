"""The converters that recipes name. Each is a function from a `Source` to `Row`s."""
