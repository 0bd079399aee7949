"""The stand-in's Triton kernels. They run natively on NVIDIA, and on a CPU as gfx950 machine code in the emulator."""
