# Settings of mxfp4-harness. A key that is left out keeps its built-in value.

# A problem's folder in your checkout of github.com/gpu-mode/reference-kernels. null: the built-in amd-mxfp4-mm.
# Its task.yml then gives the defaults of cases, ranking_by and timeouts, and its own check replaces `tolerance`.
problem: null

# A variant is a leaderboard submission under a name. To add one, write `name: path/to/file.py`.
# Paths are relative to this file. `target` is the architecture that the file is written for (default gfx950).
variants:
  baseline: # speed-ups are given against the variant of this name
    path: variants/baseline.py
    description: The task's own way, quantise and then gemm_a4w4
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

# Without ROCm: a checkout of github.com/ROCm/aiter, to run in place of the one from `harness setup`.
aiter_source: null

# When to estimate MI355X times without one. auto: wherever kernels are emulated anyway. on_request: only with
# --estimate. always: as with --estimate, which on NVIDIA also emulates each variant on the CPU.
estimates: auto

# C[m, n] = A[m, k] times B[n, k] transposed. n is a multiple of 16 and k of 64. These are the leaderboard's cases.
# An entry may also be a list such as 1,16x2112x7168, a file of shapes, or {model: deepseek-r1, tp: 8, tokens: [1, 16]}.
cases:
  test: # checked, never timed
    - {m: 8, n: 2112, k: 7168, seed: 124}
    - {m: 16, n: 3072, k: 1536, seed: 6635}
    - {m: 64, n: 3072, k: 1536, seed: 45}
    - {m: 256, n: 2880, k: 512, seed: 78}
  benchmark: # the score is made of their mean times
    - {m: 4, n: 2880, k: 512, seed: 4565}
    - {m: 16, n: 2112, k: 7168, seed: 15}
    - {m: 32, n: 4096, k: 512, seed: 457}
    - {m: 32, n: 2880, k: 512, seed: 54}
    - {m: 64, n: 7168, k: 2048, seed: 687}
    - {m: 256, n: 3072, k: 1536, seed: 7856}

# An element fails where |got - expected| > atol + rtol * |expected|. One failing element fails the case.
tolerance:
  rtol: 0.01
  atol: 0.01

# For a problem folder: the size of a case, such as `2 * m * n * k`. Without it, TFLOP/s and GB/s are left out.
work:
  flops: null
  bytes: null

protocol:
  mode: leaderboard # leaderboard: tests first, then new inputs for every sample. benchmark: one input.
  rules: auto # whose evaluator to time after: auto for the problem's own, serving, or a name such as pmpp_v2
  flush: auto # official, fast, or auto: fast on a device model where `harness calibrate` found that it holds
  ranking_by: geom # the score: geom (geometric mean of the benchmark times), mean, or last
  secret_seed: null # a number that is mixed into every case's seed, as in the leaderboard's secret run
  rounds: null # workers in which `bench` times each case, by the rule below; null is 3 on a GPU and 1 on a CPU
  min_samples: 3 # never stop before this many samples
  relative_error: 0.001 # stop once the standard error is under this share of the mean
  wall_cap: 120 # stop a case after this many seconds on the clock
  leaderboard:
    max_samples: 100 # stop a case at this many samples
    time_cap: 30 # or at this many seconds of measured time
    warm_up_samples: 100 # the same two caps for the warm-up on the first case
    warm_up_time_cap: 0.01
  benchmark: # the same four keys for benchmark mode
    max_samples: 1000
    time_cap: 50
    warm_up_samples: 100
    warm_up_time_cap: 0.1
  cpu_samples: 20 # on a CPU, the sample cap for plain torch code; an emulated kernel is called once
  cpu_wall_cap: 2 # and its cap in seconds on the clock
  yardstick_samples: 30 # samples of the empty launch, the read of B and the bfloat16 GEMM; 0 leaves them out
  guards_off: [] # guards to skip, of: memory, ordering, subclass, inputs, tampering

# Seconds that a variant's import, or one of its cases, may take before its worker is ended.
timeouts:
  test: 420
  benchmark: 420
  leaderboard: 600
  compile: 1800 # time in a compiler counts against this limit instead

# `harness gate` and `harness bisect` take these from BASE, so that a change cannot loosen its own gate.
gate:
  threshold: 2% # the smallest change that counts, for a shape or a score: 3%, 2.5% or 0.03
  imported_threshold: 7% # the same for one shape of an imported run
  thresholds: [] # exceptions by variant, shape or both, such as {variant: asm, shape: 4x2880x512, threshold: 5%}
  on_undecided: fail # fail: times or estimates that cannot tell exit 3. warn: they exit 0.
  samples: 64 # samples of each shape in one round; a multiple of 32 is the most even
  max_pairs: 32 # stop at this many pairs of rounds
  budget: 600 # or once the rounds have taken this many seconds
  import_paths: [] # folders, relative to this file, that each side imports from first; read from each side
  shared_paths: [] # files and folders of the working tree that both sides may use, such as an ignored clone of aiter
  build: null # a shell command that runs beside this file in each side's checkout; read from each side
  # Without a GPU the MI355X estimate decides. A limit that you write under `counts` or `resources` always holds, even
  # against a faster estimate. docs/gate.md lists their keys.

# For `--executor slurm`. The jobs must see this folder at the same path as the login node does.
slurm:
  partition: null # null is the cluster's default
  account: null # the account to charge
  gpus: 1 # GPUs of one job; 0 runs on the node's CPU
  cpus: 4 # cores of one job
  time: 60 # the limit of one job, as sbatch takes it: minutes, or 1:30:00
  setup: [] # shell lines that a job runs first, such as `module load rocm`; one that fails ends the job
  options: {} # further options of sbatch, such as {constraint: mi355x, mem: 64G, exclusive: true}
  python: null # the command that starts Python in a job; null is the Python that runs the harness
  variants_per_job: 16 # a run is cut into jobs of at most this many variants
  parallel: 8 # jobs of one array that may run at once
  retries: 2 # how often a job that was pre-empted, lost or out of time is submitted again
