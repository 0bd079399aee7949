import torch


def generate_input(m, n, k, seed):
    torch.manual_seed(seed)
    return tuple(torch.randint(-2, 3, (rows, k), device="cuda").float() for rows in (m, n))


def check_implementation(data, output):
    a, b = data
    return torch.equal(output, a @ b.T), "The product is wrong."
