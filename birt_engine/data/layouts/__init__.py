"""From a path to one table of images, each with its class, split, domain and group.

`survey.py` is the way in, and lists the steps. No image is opened. A new format of label files is
one new module in `readers/`.
"""
