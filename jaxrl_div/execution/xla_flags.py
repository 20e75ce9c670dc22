"""How XLA compiles a block of steps. docs/speed.md gives the reasons in full."""

from typing import Any

# For CPU workers. XLA reads these only from the environment, once, as it starts.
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
        # Six rows by two registers. With three or more, XLA writes past a row's end.
        "xla_llvm_ir_gemm_tile_size=6:4:2*vectwidth",
    ]
)

# A GPU's step is some 30 short kernels, so its time goes on waiting between them.
ACCELERATOR_OPTIONS: dict[str, dict[str, Any]] = {
    "gpu": {
        # Kernels that do not depend on each other run side by side.
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
        # Two steps to a launch.
        "xla_gpu_enable_while_loop_double_buffering": True,
    }
}


def worker_options(fuse_loop: bool) -> dict[str, Any]:
    """The options for a block of steps. See `Tuning.fuse_loop`."""
    options = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_multi_thread_eigen": False}
    if fuse_loop:  # a call into the YNNPACK library would keep the loop in the runtime
        return options | {"xla_cpu_experimental_ynn_fusion_type": ""}
    return options | {"xla_disable_hlo_passes": "small-while-loop-hoisting"}
