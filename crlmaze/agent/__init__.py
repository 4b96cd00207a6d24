"""The network, the A2C maths, the training loop and evaluation."""
