"""A worker's process: its start and end, its folders, and the files that it reads."""
