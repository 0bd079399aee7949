# RMSNorm over the rows of a bfloat16 matrix. docs/guides/problems.md explains this folder.

files: # These are copied into one folder, in which the submission runs.
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}

gpus: [MI355X] # With this line, kernels get MI355X estimates.
ranking_by: geom # The score is the geometric mean of the benchmarks' times.

# Each case holds the arguments of generate_input.
tests: # checked, and never timed
  - {rows: 1, width: 64, seed: 1}
  - {rows: 7, width: 1000, seed: 2}
benchmarks: # checked and timed
  - {rows: 16, width: 2048, seed: 3}
  - {rows: 64, width: 7168, seed: 4}
