"""Inference on a GPU. Each module of kernels is the twin of the CPU's module of the same name.

Only `devices` may be imported without PyTorch and Triton.
"""
