"""The script of the GPU kit. It needs only the standard library; docs/contributing/gpu-kit.md describes it."""
