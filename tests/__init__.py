import sys

# Containers often forbid it, and pytest would then rewrite the asserts of every test, and of hypothesis, on each run.
sys.dont_write_bytecode = False
