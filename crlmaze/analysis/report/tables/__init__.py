"""Each function here makes tables from a `Subject`."""
