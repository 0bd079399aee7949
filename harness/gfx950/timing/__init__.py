"""The model of the chip's speed: traces of a few workgroups, and their replay. See docs/internals/emulator.md."""
