"""From a path to one table of (file, class name, split, domain), with its doubts.

No image is opened. `steps` calls these in order:
listing → exclusion → split_folders → wrappers → class_folders → labelling → split_choice → checks

A stored run must find the same table again. So a rule that changes the table of a path that was
already accepted applies only from a new `data.reading` on. Warnings and doubts are free to change.
"""
