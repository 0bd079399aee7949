"""Find why an MXFP4 GEMM is wrong: from known mistakes, from fits to the output, and from probe inputs."""
