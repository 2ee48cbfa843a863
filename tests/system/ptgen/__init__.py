"""Makes Intel PT recordings without the hardware, to check the decoder against.

It shares no code with ptscope, so that a misreading of a format cannot hide in both.
docs/contributors/testing.md describes the ways in: `scenario`, `generate` and `spread`.
"""
