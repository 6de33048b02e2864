"""The caches of decoded images, encoded rows and unpacked archives."""
