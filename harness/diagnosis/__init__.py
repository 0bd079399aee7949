"""Find where and how an output is wrong, for any problem. Everything here works on copies on the CPU."""
