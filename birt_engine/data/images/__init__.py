"""From a file to its pixels, and recognising an image by its contents."""
