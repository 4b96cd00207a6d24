"""One engine instance, a batch of them, and the Gymnasium face."""
