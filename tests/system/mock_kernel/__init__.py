"""A perf_event subsystem with Intel PT, for machines that have none.

It follows our reading of Linux and of perf_event_open(2). So it shows that the recorder keeps that
contract, and nothing about real hardware. tests/mock/shim.c connects a program to it.
"""
