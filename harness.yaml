# Settings of mxfp4-harness. A key that you leave out keeps its default. Paths are relative to this file.
# The manual describes every key in docs/reference/settings.md.

# To work on another problem, name its folder in a checkout of github.com/gpu-mode/reference-kernels.
# That problem then sets the defaults of cases, ranking_by and timeouts, and its own check replaces `tolerance`.
problem: null

# A variant is a Python file that defines custom_kernel. To add one, write `name: path/to/file.py`.
# `target` is the GPU architecture that the file is written for. The default is gfx950, the MI355X's.
variants:
  baseline: # speed-ups are relative to the variant with this name
    path: variants/baseline.py
    description: aiter's quantiser, then aiter's gemm_a4w4
  asm:
    path: variants/asm.py
    description: One quantising launch, then aiter's assembly GEMM
  ck:
    path: variants/ck.py
    description: One quantising launch, then aiter's Composable Kernel GEMM
  triton_fused:
    path: variants/triton_fused.py
    description: A Triton GEMM that quantises A as it goes
  hip_mfma:
    path: variants/hip_mfma.py
    description: A HIP kernel on the scaled MFMA instruction
  a16wfp4:
    path: variants/a16wfp4.py
    description: bfloat16 A straight into aiter's Triton GEMM
  hopper:
    path: variants/hopper.py
    description: CUDA C++ for H100 and H200, not for MI355X
    target: sm_90

# Your own checkout of github.com/ROCm/aiter. Variants use it instead of any aiter that is installed or set up.
aiter_source: null

# When to estimate MI355X times:
#   auto        whenever the kernels run in the emulator anyway, as they do without a GPU
#   on_request  only when you pass --estimate
#   always      also on an NVIDIA GPU, by running each variant in the emulator as well
estimates: auto

# The shapes to run. C[m, n] is A[m, k] times B[n, k] transposed. n must be a multiple of 16, and k a multiple of 64.
# An entry may also be a list such as 1,16x2112x7168, a file of shapes, or {model: deepseek-r1, tp: 8, tokens: [1, 16]}.
# These defaults are the cases of GPU MODE's amd-mxfp4-mm leaderboard.
cases:
  test: # checked, but not timed
    - {m: 8, n: 2112, k: 7168, seed: 124}
    - {m: 16, n: 3072, k: 1536, seed: 6635}
    - {m: 64, n: 3072, k: 1536, seed: 45}
    - {m: 256, n: 2880, k: 512, seed: 78}
  benchmark: # checked and timed; their mean times make up the score
    - {m: 4, n: 2880, k: 512, seed: 4565}
    - {m: 16, n: 2112, k: 7168, seed: 15}
    - {m: 32, n: 4096, k: 512, seed: 457}
    - {m: 32, n: 2880, k: 512, seed: 54}
    - {m: 64, n: 7168, k: 2048, seed: 687}
    - {m: 256, n: 3072, k: 1536, seed: 7856}

# A case fails if any element of the output has |got - expected| > atol + rtol * |expected|.
tolerance:
  rtol: 0.01
  atol: 0.01

# Only for another problem: formulas for the work in one case, such as `2 * m * n * k`, to show TFLOP/s and GB/s.
work:
  flops: null
  bytes: null

# How variants are timed. A sample is one timed call, and a round is all the samples that one process takes of a case.
protocol:
  mode: leaderboard # leaderboard makes new inputs for each sample; benchmark reuses one input
  rules: auto # auto follows the problem's own evaluator; serving times kernels back to back, as aiter's tuner does
  flush: auto # the cache flush: official, fast, or auto, which is fast on a GPU model that passed `harness calibrate`
  ranking_by: geom # the score: the geometric mean (geom) or the mean (mean) of the times, or the last time (last)
  secret_seed: null # a number to mix into every case's seed, to get other input values
  rounds: null # the number of rounds for each case; null means 3 on a GPU and 1 on a CPU
  min_samples: 3 # a round takes at least this many samples
  relative_error: 0.001 # a round stops when the standard error is under this fraction of the mean
  wall_cap: 120 # a round stops after this many seconds of wall time
  leaderboard: # further limits in leaderboard mode
    max_samples: 100 # a round stops at this many samples
    time_cap: 30 # a round stops when its samples add up to this many seconds
    warm_up_samples: 100 # the warm-up, which runs on the first case, stops at this many samples
    warm_up_time_cap: 0.01 # the warm-up stops when its samples add up to this many seconds
  benchmark: # the same limits in benchmark mode
    max_samples: 1000
    time_cap: 50
    warm_up_samples: 100
    warm_up_time_cap: 0.1
  cpu_samples: 20 # the most samples in a round on a CPU, where only plain torch code is timed
  cpu_wall_cap: 2 # the most seconds of wall time for such a round
  yardstick_samples: 30 # samples of an empty kernel, a read of B and a bfloat16 GEMM, for comparison; 0 skips them
  guards_off: [] # extra checks to skip: memory, ordering, subclass, inputs or tampering

# The seconds that importing a variant, or running one case, may take.
timeouts:
  test: 420 # for a test case
  benchmark: 420 # for a benchmark case in benchmark mode
  leaderboard: 600 # for a benchmark case in leaderboard mode or under the serving rules
  compile: 1800 # for compiling, which does not count towards the other limits

# For `harness gate` and `harness bisect`, which compare a change (NEW) with the code before it (BASE).
# The limits are read from BASE's copy of this file, so that a change cannot loosen its own gate.
gate:
  threshold: 2% # smaller changes in the measured time of a shape or of the score are ignored; write 3% or 0.03
  imported_threshold: 7% # the threshold for one shape, if either run was imported from a leaderboard log
  thresholds: [] # exceptions for a variant, a shape or both, such as {variant: asm, shape: 4x2880x512, threshold: 5%}
  on_undecided: fail # if the times or estimates are too uncertain for a verdict, fail exits 3 and warn exits 0
  samples: 64 # the samples of each shape in a round; prefer a multiple of 32
  max_pairs: 32 # timing stops when each side has had this many rounds
  budget: 600 # no further round starts after this many seconds
  # BASE and NEW each run in a copy of the repository, and each reads these three keys from its own copy.
  import_paths: [] # folders to put first on Python's import path
  shared_paths: [] # files and folders of the working tree that both sides may read, such as an ignored clone of aiter
  build: null # a shell command that builds your code; it runs in the folder of this file
  # Without a GPU, the MI355X estimate decides. You can also set limits on instruction counts and registers under
  # `counts` and `resources`. A change that exceeds such a limit fails, even if it is estimated to be faster.

# For `--executor slurm`. The compute nodes must see this folder at the same path as the login node does.
slurm:
  partition: null # null uses the cluster's default
  account: null # the account to charge
  gpus: 1 # GPUs for each job; 0 runs on the node's CPU
  cpus: 4 # CPU cores for each job
  time: 60 # the time limit of a job, in any form that sbatch takes, such as 60 for minutes or 1:30:00
  setup: [] # shell commands that a job runs first, such as `module load rocm`; the job ends if one fails
  options: {} # further options for sbatch, such as {constraint: mi355x, mem: 64G, exclusive: true}
  python: null # the command that starts Python in a job; null uses the Python that runs the harness
  variants_per_job: 16 # a run is split into jobs of at most this many variants
  parallel: 8 # at most this many jobs of a run are active at once
  retries: 2 # how many times to resubmit a job that was pre-empted, was lost or ran out of time
