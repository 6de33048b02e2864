"""What a folder of images holds."""
