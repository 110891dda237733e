"""Training the networks. This is the only code that needs PyTorch."""
