"""The arithmetic limit: multiply-adds a second of a large single-precision product."""

from protocol import compiled, serve


def prepare(size, repeats):
    import jax
    import jax.numpy as jnp

    def multiply(matrix):
        def again(_, product):
            return jnp.matmul(product, matrix, precision="highest")

        return jnp.int32(repeats), jax.lax.fori_loop(0, repeats, again, matrix)

    train, seconds = compiled(multiply, jax.random.orthogonal(jax.random.key(0), size))
    return lambda: size**3 * train(), seconds


serve(prepare)
