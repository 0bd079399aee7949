"""The gate's error rates and its time: real trials on a GPU, and simulations from their rounds."""
