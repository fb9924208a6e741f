"""The public tables: which upstream files each is made of, and how those become its rows."""
