"""`harness audit`: check every configuration that a checkout of aiter ships for its dense MXFP4 GEMMs."""
