"""Read harness.yaml into typed settings, and find the variants and cases that a command runs."""
