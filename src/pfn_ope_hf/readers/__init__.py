"""From users' files to rows that the estimator takes.

bytes -> records (`containers`) -> records with common names (`formats`) -> a `Log` of rows -> pairs (`join`).
`study.load_study` runs all of it. Nothing here imports torch or pandas.
"""
