"""`evaluate`: holds out some edges as a test set, and measures how many each score suggests."""
