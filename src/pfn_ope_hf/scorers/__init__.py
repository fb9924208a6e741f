"""The scorers of `pfn-ope decide`, other than a Python function: an LLM judge, and people with a sheet."""
