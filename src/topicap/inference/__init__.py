"""The searches, the captioner and its model folder."""
