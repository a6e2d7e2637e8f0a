"""The dense stages on an NVIDIA GPU. Each kernel gives the same bits as its twin on the CPU.

Only `devices` may be imported without PyTorch and Triton.
"""
