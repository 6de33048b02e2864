"""The preset's keys that all methods share: the only place that knows them.

The editor's form, `--set`, error messages and the reference page are all made from these and from
the methods' own tables. Defaults are the study's behaviour, with the values of its Table 6.
"""
