"""The public pools: which upstream files each is made of, and how those become its rows."""
