"""Results for the terminal, as one HTML page, as JSON, and for CI."""
