"""The bundled example: a log, a history, a candidate, its hidden rewards, and the rule that gave them."""
