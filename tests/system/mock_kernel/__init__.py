"""A perf_event subsystem with Intel PT, for what the real kernels of tests/kernel cannot show.

It has any version and any PMUs. Its rings neither wrap nor wake their reader. It follows our
reading of Linux and of perf_event_open(2), so it shows that the recorder keeps that contract, and
nothing about real hardware. tests/mock/shim.c connects a program to it.
"""
