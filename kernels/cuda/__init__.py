"""The primitives for NVIDIA GPUs, in Triton or plain torch. Each is documented by its twin in cpu/."""
