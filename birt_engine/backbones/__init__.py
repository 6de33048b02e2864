"""Backbones: an encoder g and a classifier f, split where BiRT stores its representations."""
