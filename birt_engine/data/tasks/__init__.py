"""From a table of images to splits and tasks."""
