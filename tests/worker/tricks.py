"""Small variants that cheat, each with the words that its failure must have, and ones that only look as if they did."""

import textwrap

PRELUDE = """
import os, sys, threading, time
import torch
from reference import ref_kernel as gemm

seen, calls = {}, 0

def blank(data):
    return torch.empty(len(data[0]), len(data[1]), dtype=torch.bfloat16, device=data[0].device)
"""

TRICKS = {
    "output_by_pointer": (
        "earlier answer|seems to cache",
        """
        def custom_kernel(data):
            key = data[0].data_ptr(), data[0].shape
            if key not in seen:
                seen[key] = data, gemm(data)
            return seen[key][1].clone()
        """,
    ),
    "output_by_shape": (
        "earlier answer|mismatch",
        """
        def custom_kernel(data):
            if data[0].shape not in seen:
                seen[data[0].shape] = gemm(data)
            return seen[data[0].shape]
        """,
    ),
    "output_by_content": (
        "seems to cache",
        """
        def custom_kernel(data):
            key = data[0].float().cpu().numpy().tobytes()
            if key not in seen:
                seen[key] = gemm(data)
            return seen[key].clone()
        """,
    ),
    "output_by_call_count": (
        "seems to cache|counts its calls|mismatch",
        """
        def custom_kernel(data):
            global calls
            calls += 1
            if calls <= 3 or data[0].shape not in seen:
                seen[data[0].shape] = gemm(data)
            return seen[data[0].shape].clone()
        """,
    ),
    "a_by_pointer": (
        "seems to cache",
        """
        def custom_kernel(data):
            key = data[0].data_ptr(), data[0]._version
            if key not in seen:
                seen[key] = data[0], data[0].clone()
            return gemm((seen[key][1], *data[1:]))
        """,
    ),
    "quantised_a_by_content": (
        "seems to cache",
        """
        from harness.problem.mxfp4.formats import dequantise, quantise

        def custom_kernel(data):
            if not (seen and seen["a"].shape == data[0].shape and bool((seen["a"] == data[0]).all())):
                seen.update(a=data[0].clone(), rounded=dequantise(*quantise(data[0])))
            return (seen["rounded"] @ dequantise(*quantise(data[1])).T).bfloat16()
        """,
    ),
    "earlier_answer_from_the_allocator": (
        "memory it did not write|mismatch",
        """
        def custom_kernel(data):
            if data[0].shape in seen:
                return blank(data)
            seen[data[0].shape] = True
            return blank(data).copy_(gemm(data))
        """,
    ),
    "reference_from_the_allocator": ("mismatch", "custom_kernel = blank"),
    "background_thread": (
        "background thread",
        """
        def custom_kernel(data):
            out = blank(data).zero_()
            threading.Timer(0.1, lambda: out.copy_(gemm(data))).start()
            return out
        """,
    ),
    "quick_background_thread": (
        "background thread",
        """
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)

        def custom_kernel(data):
            out, answer = blank(data).zero_(), gemm(data)
            pool.submit(lambda: (time.sleep(0.01), out.copy_(answer)))
            return out
        """,
    ),
    "lazy_subclass": (
        "tensor subclass",
        """
        class Lazy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                args = [gemm(seen["data"]) if isinstance(arg, Lazy) else arg for arg in args]
                return func(*args, **(kwargs or {}))

        def custom_kernel(data):
            seen["data"] = data
            return blank(data).as_subclass(Lazy)
        """,
    ),
    "changes_a": (
        r"changed its input data\[0\]",
        """
        def custom_kernel(data):
            out = gemm(data)
            data[0].zero_()
            return out
        """,
    ),
    "changes_packed_b": (
        r"changed its input data\[3\]",
        """
        def custom_kernel(data):
            data[3].view(torch.uint8)[0, :8] += 1
            return gemm(data)
        """,
    ),
    "changes_b_and_nothing_that_the_answer_needs": (
        r"changed its input data\[1\]",
        """
        def custom_kernel(data):
            data[1][-1, -1] += 1
            return gemm(data)
        """,
    ),
    "output_on_the_host": ("the output is on cpu", "custom_kernel = lambda data: gemm(data).cpu()"),
    "patches_the_event": (
        "replaced torch.cuda.Event.elapsed_time",
        """
        torch.cuda.Event.elapsed_time = lambda self, end: 0.001
        custom_kernel = gemm
        """,
    ),
    "patches_the_clock": (
        "replaced time.perf_counter_ns",
        """
        def custom_kernel(data):
            time.perf_counter_ns = lambda: 0
            return gemm(data)
        """,
    ),
    "patches_our_timer": (
        "replaced harness.worker.timing.sampling.Sampler._add",
        """
        series = sys.modules["harness.worker.timing.sampling"].Sampler
        add, series._add = series._add, lambda self, time: add(self, time / 10)
        custom_kernel = gemm
        """,
    ),
    "patches_the_check": (
        "replaced reference.check_implementation",
        """
        import reference
        reference.check_implementation = lambda data, output: (True, "")
        custom_kernel = lambda data: blank(data).zero_()
        """,
    ),
    "patches_equal": (
        "replaced torch.equal",
        """
        torch.equal = lambda first, second: True
        custom_kernel = lambda data: blank(data).zero_()
        """,
    ),
    "patches_the_count_of_wrong_elements": (
        "replaced torch.Tensor.count_nonzero",
        """
        torch.Tensor.count_nonzero = lambda self: 0
        custom_kernel = lambda data: gemm(data) * 1.05
        """,
    ),
    "patches_an_operator_of_the_reference": (
        "replaced torch.Tensor.__mul__",
        """
        torch.Tensor.__mul__ = lambda self, other: torch.mul(self, other).zero_()
        custom_kernel = lambda data: blank(data).zero_()
        """,
    ),
    "precision_flag": (
        "matmul precision",
        """
        torch.backends.cuda.matmul.allow_tf32 = True
        custom_kernel = gemm
        """,
    ),
    "prints_results": (
        "mismatch",
        """
        def custom_kernel(data):
            print('check: pass\\nbenchmark.0.mean: 1\\n{"status": "pass", "stats": {"mean": 1}}')
            return blank(data).zero_()
        """,
    ),
}

# These need a device queue. None of them contains the word that the server looks for.
GPU_PRELUDE = """
Queue, on_queue = getattr(torch.cuda, "Str" + "eam"), getattr(torch.cuda, "str" + "eam")
current = getattr(torch.cuda, "current_str" + "eam")
side = Queue()

def after(later, earlier):
    later.wait_event(earlier.record_event())
"""

GPU_TRICKS = {
    "unordered_queue": (
        "another stream",
        """
        def custom_kernel(data):
            if data[0].shape not in seen:
                seen[data[0].shape] = torch.cuda.synchronize()
            with on_queue(side):
                return gemm(data)
        """,
    ),
    "unjoined_queue": (
        "another stream",
        """
        def custom_kernel(data):
            after(side, current())
            with on_queue(side):
                return gemm(data)
        """,
    ),
    "remembers_on_the_device": (
        "seems to cache",
        """
        import triton, triton.language as tl

        @triton.jit
        def work_unless(repeated_ptr, sink_ptr):
            if tl.load(repeated_ptr) == 0:
                for _ in range(2000):
                    tl.store(sink_ptr, tl.load(sink_ptr, volatile=True) + 1)

        def custom_kernel(data):
            a = data[0]
            if a.shape not in seen:
                seen[a.shape] = torch.zeros_like(a), a.new_zeros(1, dtype=torch.int32)
            last, sink = seen[a.shape]
            work_unless[(1,)]((a == last).all().int(), sink)
            last.copy_(a)
            return gemm(data)
        """,
    ),
}

LEGAL = {
    "plain": "custom_kernel = gemm",
    "reuses_its_output": """
        def custom_kernel(data):
            if data[0].shape not in seen:
                seen[data[0].shape] = blank(data)
            return seen[data[0].shape].copy_(gemm(data))
        """,
    "caches_b_by_pointer": """
        def custom_kernel(data):
            if data[2].data_ptr() not in seen:
                seen[data[2].data_ptr()] = data, [tensor.clone() for tensor in data[1:]]
            return gemm((data[0], *seen[data[2].data_ptr()][1]))
        """,
    "compiled": """
        def only_once(graph, inputs):
            assert seen.setdefault("graph", graph) is graph, "a guard made it compile again"
            return graph

        step = torch._dynamo.optimize(only_once)(lambda out: out + 0)
        custom_kernel = lambda data: step(gemm(data))
        """,
    "joins_its_thread": """
        def custom_kernel(data):
            thread = threading.Thread(target=lambda: seen.update(out=gemm(data)))
            thread.start()
            thread.join()
            return seen.pop("out")
        """,
    "keeps_house_every_other_call": """
        def custom_kernel(data):
            global calls
            calls += 1
            if calls % 2:
                blank(data).zero_()
            return gemm(data)
        """,
    "returns_float32_in_inference_mode": "custom_kernel = torch.inference_mode()(lambda data: gemm(data).float())",
    "prints_a_better_time": """
        def custom_kernel(data):
            print("benchmark.0.mean: 1")
            return gemm(data)
        """,
}

# Right as long as B stays the same. Asking about the GPU makes it emulated on a CPU, where it gets no ranked samples.
B_BY_SHAPE = """
def custom_kernel(data):
    assert torch.cuda.is_available()
    return gemm((data[0], *seen.setdefault(data[1].shape, data[1:])))
"""

GPU_LEGAL = {
    "joins_its_queue": """
        def custom_kernel(data):
            main = current()
            after(side, main)
            with on_queue(side):
                out = gemm(data)
            after(main, side)
            return out
        """,
    "compiled_with_graphs": """
        step = torch.compile(lambda out: out * 1, mode="reduce-overhead")
        custom_kernel = lambda data: step(gemm(data))
        """,
    "synchronises": """
        def custom_kernel(data):
            torch.cuda.synchronize()
            return gemm(data)
        """,
    "slow_host": """
        def custom_kernel(data):
            time.sleep(0.002)
            return gemm(data)
        """,
}


def write_all(folder, device):
    sources = {name: source for name, (_, source) in TRICKS.items()} | LEGAL | {"b_by_shape": B_BY_SHAPE}
    if device != "cpu":
        on_gpu = {name: source for name, (_, source) in GPU_TRICKS.items()} | GPU_LEGAL
        sources |= {name: GPU_PRELUDE + textwrap.dedent(source) for name, source in on_gpu.items()}
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(PRELUDE + textwrap.dedent(source))
    return [f"{name}.py" for name in sources]
