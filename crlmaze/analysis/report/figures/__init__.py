"""Each function here draws figures from a `Subject`."""
