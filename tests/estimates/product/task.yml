files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
description: A times the transpose of B, on small whole numbers, so that every order of summation is exact.
tests:
  - {m: 64, n: 64, k: 256, seed: 1}
benchmarks:
  - {m: 256, n: 256, k: 512, seed: 2}
