"""Backbones: an encoder g and a classifier f, split where BiRT stores its representations.

A network that trains from scratch is one file in `stems/`. A family of pretrained networks is one
file in `families/`. Both are found by their files' names.
"""
