"""What a run keeps of a sweep: shapes that were given as a list, a file or a model, to choose a variant for each."""

from msgspec import Struct


class Layer(Struct, kw_only=True, frozen=True):
    """One kind of dense GEMM in a model, as one GPU sees it."""

    name: str
    n: int
    k: int
    count: int  # how often it runs in one forward pass


class Model(Struct, kw_only=True):
    """A model's dense layers at one degree of tensor parallelism, and the batch sizes to run them at."""

    name: str
    tp: int
    tokens: list[int]  # the values of m
    layers: list[Layer]
    left_out: list[str]  # the parts that multiply matrices too, and are not among the layers


class Sweep(Struct, kw_only=True):
    """Marks a run whose answer is a winner for each shape, and not one score."""

    model: Model | None = None
    arguments: list[str] = []  # the options that chose its shapes; none if the settings did
