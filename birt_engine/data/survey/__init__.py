"""From a path to one table of (file, class name, split, domain), with its doubts.

No image is opened. The steps are these:
listing → split_folders → wrappers → class_folders → labelling → split_choice → checks
"""
