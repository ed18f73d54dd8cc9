"""Small-Vote: learning with noisy labels."""
