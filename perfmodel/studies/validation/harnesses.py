"""How the benchmarks that a table's `framework` names run their kernels, and leave their data in the caches."""

from typing import Any

_ATTENTION = ("attention-prefill", "attention-decode")
_AICONFIGURATOR = {
    "gemm": {"warm_copies": 5},
    **{each: {"warm_copies": 1} for each in (*_ATTENTION, "attention-latent")},
}
"""Its collector rotates five copies of a product's weights, and reruns attention on one cache."""
HABITS: dict[str, dict[str, dict[str, Any]]] = {
    **dict.fromkeys(("trtllm", "vllm", "sglang"), _AICONFIGURATOR),
    "rocblas": {"gemm": {"warm_copies": 1}},
    "jax-xla": {"attention-prefill": {"flash_attention": 0}},
}
"""Other rows start cold, as do those of `aiter`, which rotates its buffers until they leave the caches. JAX's own
`dot_product_attention` is not fused, but the few scores of a decode step stay on the chip."""


def harness_arguments(framework: str, workload: str) -> dict[str, Any]:
    """What holds for rows of this framework, unless the table or the caller says otherwise."""
    return dict(
        next((each for name, each in HABITS.items() if framework.lower().startswith(name)), {}).get(workload, {})
    )
