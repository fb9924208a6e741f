"""Systems that are run on demand: functions, models, Inspect tasks and commands, and the loop that runs them."""
