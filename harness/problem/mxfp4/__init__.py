"""The amd-mxfp4-mm problem. Only `spec` and `packing` can be imported without torch."""
