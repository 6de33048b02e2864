"""The vision transformer, split into the encoder g and the classifier f."""
