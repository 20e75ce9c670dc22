"""The arithmetic limit: the multiply-adds a second of a large float32 product."""

from protocol import compile_and_time, serve


def prepare(size, repeats):
    """Compile `repeats` products of square matrices. The rate counts multiply-adds."""
    import jax
    import jax.numpy as jnp

    def multiply(matrix):
        def multiply_once(_, product):
            return jnp.matmul(product, matrix, precision="highest")

        return jnp.int32(repeats), jax.lax.fori_loop(0, repeats, multiply_once, matrix)

    train, seconds = compile_and_time(
        multiply, jax.random.orthogonal(jax.random.key(0), size)
    )
    return lambda: size**3 * train(), seconds


serve(prepare)
