"""From users' files to a `Table`.

bytes -> records (`containers`) -> records with common names (`formats`) -> a `Log` of rows -> aligned logs -> `tables`.
`sources` reads all of a command's files. Nothing here imports torch or pandas.
"""
