"""The families of pretrained networks. Each is a file of this package with one `Family` subclass.

A family only reads a checkpoint's configuration and renames its tensors. All of them then run as
the same modules, `pretrained_blocks`, and on the same tuned path.
"""
