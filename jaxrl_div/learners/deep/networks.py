"""Q-networks in plain JAX: the built-in one, and a wrapper for the user's own.

`QNetwork.forward` is the specification of the built-in network. Training uses the
subclasses in `fast/`, which the tests hold to its values and to its `jax.grad`.

Shapes: B observations of D numbers each, and A actions.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners.deep.bound_plugin import BoundPlugin

KERNEL_SIZE = 3  # the height and width of a convolution
VARIANCE_FLOOR = 1e-5  # Layer normalisation adds this to the variance.

Params = Any  # a tuple of layers, or whatever the user's `init` returns


class Layer(NamedTuple):
    """The parameters of a dense layer, or of a convolution with a flat kernel."""

    w: Array  # [inputs, outputs]; the last layer has [outputs, inputs]
    b: Array  # [outputs]


class NormalisedLayer(NamedTuple):
    """The parameters of a layer that is followed by layer normalisation."""

    w: Array  # [inputs, outputs]
    b: Array  # [outputs]
    gain: Array  # [outputs]
    offset: Array  # [outputs]


class LayerShape(NamedTuple):
    """The size of one layer's matrix product, for one observation."""

    pixels: int  # at which a convolution is applied; 1 for a dense layer
    inputs: int
    outputs: int


@dataclass(frozen=True)
class Network(ABC):
    """A function from observations to action values.

    Observations are always passed flat. `obs_shape` is the shape that the network gives
    them inside.
    """

    obs_shape: tuple[int, ...]
    num_actions: int

    @abstractmethod
    def init(self, key: Array) -> Params:
        """Return random initial parameters."""

    @abstractmethod
    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        """Return Q [B, A] for `obs` [B, D], and each hidden layer's activations."""

    def q_values(self, params: Params, obs: Array) -> Array:
        """Return Q(s, ·) [B, A] for `obs` [B, D]."""
        return self.forward(params, obs)[0]

    def q_taken(self, params: Params, obs: Array, action: Array) -> Array:
        """Return Q(s, a) [B] for `obs` [B, D] and `action` [B]."""
        taken = action[:, None] == jnp.arange(self.num_actions, dtype=action.dtype)
        return jnp.where(taken, self.q_values(params, obs), 0).sum(1)

    # The executors size a block of steps, and its memory, by the next three estimates.

    @property
    def multiply_adds(self) -> int:
        """About how many multiply-adds one observation takes."""
        return 2**16

    @property
    def num_activations(self) -> int:
        """About how many intermediate numbers one observation gives rise to."""
        return math.prod(self.obs_shape) + 2**10

    @property
    def fuses_into_loop(self) -> bool:
        """Whether its products are faster inside a fused loop than as library calls."""
        return False


@dataclass(frozen=True)
class QNetwork(Network):
    """Optional convolutions, then dense ReLU layers, then a linear head.

    Attributes:
        channels: The output channels of each convolution, which has no padding.
        hidden: The width of each dense layer.
        layer_norm: Whether each layer is normalised before its ReLU (Ba et al., 2016).
        dueling: Whether Q = V + A − mean(A) (Wang et al., 2016). The head then has one
            more output, which is V.
    """

    channels: tuple[int, ...]
    hidden: tuple[int, ...]
    layer_norm: bool
    dueling: bool

    def init(self, key: Array) -> Params:
        """Return weights and biases drawn from U(−1/√inputs, 1/√inputs)."""
        layers: list[Any] = []
        for index, (_, inputs, outputs) in enumerate(self.layer_shapes):
            both = inputs**-0.5 * jax.random.uniform(
                jax.random.fold_in(key, index), (inputs + 1, outputs), jnp.float32, -1
            )
            layers.append(Layer(w=both[:-1], b=both[-1]))
        *body, head = layers
        if self.layer_norm:
            body = [
                NormalisedLayer(w, b, gain=jnp.ones_like(b), offset=jnp.zeros_like(b))
                for w, b in body
            ]
        return *body, Layer(head.w.T, head.b)

    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        """Return Q [B, A] for `obs` [B, D], and each hidden layer's activations."""
        *body, head = params
        x, activations = self.as_input(obs), []
        for index, layer in enumerate(body):
            if index < len(self.channels):
                z = _convolve(x, layer.w) + layer.b
            else:
                z = x.reshape(len(x), -1) @ layer.w + layer.b
            if self.layer_norm:
                z = layer.gain * standardise(z) + layer.offset
            x = jax.nn.relu(z)
            activations.append(x)
        q = x.reshape(len(x), -1) @ head.w.T + head.b
        if self.dueling:
            advantage, value = q[:, :-1], q[:, -1:]
            q = value + advantage - advantage.mean(1, keepdims=True)
        return q, activations

    def as_input(self, obs: Array) -> Array:
        """Return flat observations as images [B, H, W, C] if there are convolutions."""
        return obs.reshape(len(obs), *self.obs_shape[:2], -1) if self.channels else obs

    @property
    def layer_shapes(self) -> list[LayerShape]:
        """The size of each layer, with the head last."""
        height, width = (*self.obs_shape, 1, 1)[:2]
        depth, shapes = math.prod(self.obs_shape[2:]), []
        for outputs in self.channels:
            height, width = height - KERNEL_SIZE + 1, width - KERNEL_SIZE + 1
            shapes.append(LayerShape(height * width, KERNEL_SIZE**2 * depth, outputs))
            depth = outputs
        inputs = height * width * depth
        head = self.num_actions + 1 if self.dueling else self.num_actions
        for outputs in (*self.hidden, head):
            shapes.append(LayerShape(1, inputs, outputs))
            inputs = outputs
        return shapes

    @property
    def multiply_adds(self) -> int:
        """The number of multiply-adds that one observation takes."""
        return sum(map(math.prod, self.layer_shapes))

    @property
    def num_activations(self) -> int:
        """The number of inputs and outputs of all layers, for one observation."""
        return sum(s.pixels * (s.inputs + s.outputs) for s in self.layer_shapes)


@dataclass(frozen=True)
class CustomNetwork(Network):
    """The user's `init(key, obs)` and `apply(params, obs)`, for one observation."""

    plugin: BoundPlugin

    def init(self, key: Array) -> Params:
        """Return what the user's `init` gives for an observation of zeros."""
        init, _ = self._functions
        return init(key, jnp.zeros(self.obs_shape, jnp.float32))

    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        """Return Q [B, A], and any activations that `apply` returns after it."""
        _, apply = self._functions
        with jax.default_matmul_precision("highest"):
            out = jax.vmap(apply, (None, 0))(
                params, obs.reshape(len(obs), *self.obs_shape)
            )
        q, *activations = out if isinstance(out, tuple) else (out,)
        return q, activations

    @property
    def _functions(self) -> tuple[Any, Any]:
        """The user's `init` and `apply`, from a pair, a module or a factory of one."""
        made = self.plugin.ref.load()
        if isinstance(made, type) or (callable(made) and not hasattr(made, "apply")):
            made = self.plugin({}, self.num_actions)
        init, apply = (made.init, made.apply) if hasattr(made, "apply") else made
        return init, apply


def standardise(z: Array) -> Array:
    """Return (z − mean) / √(variance + 1e-5), over the last axis."""
    centred = z - z.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * lax.rsqrt(variance + VARIANCE_FLOOR)


def _convolve(images: Array, w: Array) -> Array:
    """Convolve images [B, H, W, C] with a flattened kernel [3 · 3 · C, outputs]."""
    kernel = w.reshape(KERNEL_SIZE, KERNEL_SIZE, images.shape[-1], -1)
    return lax.conv_general_dilated(
        images, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
