"""The XLA flags and options for a block of steps. docs/tuning.md explains them."""

from typing import Any

# These are for CPU workers. XLA reads them only from the environment, as it starts.
FLAGS = "--xla_backend_extra_options=" + ",".join(
    [
        # Compile a whole loop as one function, with no runtime between operations.
        "xla_cpu_small_while_loop_byte_threshold=1000000000000",
        # A compact step stays in the core's instruction cache.
        "xla_cpu_disable_loop_unrolling",
        # A batch of 32 is three passes of a vector-matrix product, in 16 registers.
        "xla_llvm_dot_tiling_factor=11",
        # Without this, a matrix product in such a loop is 15 times slower.
        "xla_force_enable_experimental_llvm_ir_gemm",
        # A tile is six rows by two registers. With three or more registers, XLA writes
        # past the end of a row.
        "xla_llvm_ir_gemm_tile_size=6:4:2*vectwidth",
    ]
)

# A GPU's step is some 30 short kernels, so its time goes on waiting between them.
ACCELERATOR_OPTIONS: dict[str, dict[str, Any]] = {
    "gpu": {
        # Kernels that do not depend on each other run concurrently.
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
        # Each launch takes two steps.
        "xla_gpu_enable_while_loop_double_buffering": True,
    }
}


def worker_options(fuse_loop: bool) -> dict[str, Any]:
    """Return a CPU worker's options for a block of steps. See `Tuning.fuse_loop`."""
    options = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_multi_thread_eigen": False}
    if fuse_loop:  # A call into the YNNPACK library would keep the loop in the runtime.
        return options | {"xla_cpu_experimental_ynn_fusion_type": ""}
    return options | {"xla_disable_hlo_passes": "small-while-loop-hoisting"}
