"""The screens that preview a folder of images, to learn it, teach it or evaluate on it."""
