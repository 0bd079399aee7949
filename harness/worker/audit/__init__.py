"""The worker's side of `harness audit`: list a checkout's configurations, and run them in the emulator."""
