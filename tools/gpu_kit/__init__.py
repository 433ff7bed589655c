"""The script of the GPU kit. It needs only the standard library; docs/gpu-kit.md describes it."""
