"""People as the scorer: on a page that is served to them, or on sheets."""
