"""What the harness needs of a problem, with the built-in MXFP4 GEMM and GPU MODE's problem folders."""
