"""The built-in network, computed by the tuned layers.

These classes compute the same function of the same parameters as the plain `QNetwork`,
up to rounding. docs/tuning.md says why they are written as they are.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxrl_div._xla import materialize, materialize_with_grad, unrolled_sum
from jaxrl_div.learners.deep.fast import layers, shallow
from jaxrl_div.learners.deep.fast.layer_norm import fold_layer_norm
from jaxrl_div.learners.deep.networks import (
    KERNEL_SIZE,
    Layer,
    Params,
    QNetwork,
    standardise,
)

# A layer with more weights than this is faster in XLA's library, which packs them.
MAX_FUSED_WEIGHTS = 2**17


class FastQNetwork(QNetwork):
    """A `QNetwork` of any depth, with hand-written products and backward passes."""

    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        """Return Q [B, A] for `obs` [B, D], and each hidden layer's activations."""
        features, activations = self._body(params, obs, layers.affine)
        return layers.q_values(features, *self._linear_head(params[-1])), activations

    def q_taken(self, params: Params, obs: Array, action: Array) -> Array:
        """Return Q(s, a) [B], without computing the values of the other actions."""
        features, _ = self._body(params, obs, layers.affine_with_vjp)
        return layers.q_taken(features, *self._linear_head(params[-1]), action)

    @property
    def fuses_into_loop(self) -> bool:
        """Whether every layer is small enough to be faster inside a fused loop."""
        return all(s.inputs * s.outputs <= MAX_FUSED_WEIGHTS for s in self.layer_shapes)

    def _body(
        self, params: Params, obs: Array, affine: Callable[..., Array]
    ) -> tuple[Array, list[Array]]:
        """Return the head's input [B, H], and each hidden layer's activations."""
        x, activations = self.as_input(obs), []
        for index, layer in enumerate(params[:-1]):
            x = _patches(x) if index < len(self.channels) else x.reshape(len(x), -1)
            z = affine(x.reshape(-1, x.shape[-1]), layer.w, layer.b, index == 0)
            if self.layer_norm:
                z = layer.gain * standardise(z) + layer.offset
            x = layers.relu(z).reshape(*x.shape[:-1], -1)
            activations.append(x)
        return x.reshape(len(x), -1), activations

    def _linear_head(self, head: Layer) -> Layer:
        """Return the head as one linear layer, since V + A − mean(A) is linear too."""
        if not self.dueling:
            return head

        def fold(rows: Array) -> Array:
            advantage, value = rows[:-1], rows[-1]
            mean = unrolled_sum(advantage) / len(advantage)
            return materialize_with_grad(advantage + (value - mean))

        return Layer(fold(head.w), fold(head.b))


class ShallowQNetwork(FastQNetwork):
    """A `QNetwork` with one hidden layer, few inputs and few actions."""

    def q_values(self, params: Params, obs: Array) -> Array:
        """Return Q(s, ·) [B, A] for `obs` [B, D]."""
        x, w, b, *head = self._as_mlp(params, obs, materialize)
        return layers.q_values(layers.relu(layers.affine(x, w, b)), *head)

    def q_taken(self, params: Params, obs: Array, action: Array) -> Array:
        """Return Q(s, a) [B], without computing the values of the other actions."""
        mlp = self._as_mlp(params, obs, materialize_with_grad)
        return shallow.q_taken(*mlp, action)

    def _as_mlp(
        self, params: Params, obs: Array, materialize: Callable[[Array], Array]
    ) -> tuple[Array, ...]:
        """Return x, w1, b1, w2 and b2 such that Q = relu(x w1 + b1) w2ᵀ + b2.

        Layer normalisation and the dueling head are folded into those. Dead units pad
        the layer to whole vector registers, or a CPU would take the odd units singly.
        """
        first, head = params
        if self.layer_norm:
            *first, obs = fold_layer_norm(*first, obs)
        w2, b2 = self._linear_head(head)
        if padding := -w2.shape[1] % layers.REGISTER:
            *first, w2 = (materialize(_pad_units(x, padding)) for x in (*first, w2))
        return obs, *first, w2, b2


def tune(network: QNetwork) -> FastQNetwork:
    """Return the fastest implementation of a plain network."""
    is_thin = max(math.prod(network.obs_shape), network.num_actions) <= layers.THIN
    is_shallow = len(network.hidden) == 1 and not network.channels
    implementation = ShallowQNetwork if is_thin and is_shallow else FastQNetwork
    return implementation(**vars(network))


def _pad_units(weights: Array, units: int) -> Array:
    return jnp.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, units)])


def _patches(images: Array) -> Array:
    """Return the 3 × 3 patches [B, H − 2, W − 2, 9C] of images [B, H, W, C].

    A convolution is then one matrix product. Under `vmap` over runs, XLA's own would be
    a grouped convolution, which is slow.
    """
    height, width = (size - KERNEL_SIZE + 1 for size in images.shape[1:3])
    shifted = [
        images[:, y : y + height, x : x + width]
        for y in range(KERNEL_SIZE)
        for x in range(KERNEL_SIZE)
    ]
    return jnp.concatenate(shifted, -1)
