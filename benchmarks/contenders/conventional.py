"""A conventional JAX DQN, with flax, flashbax, `env.step` and `vmap` over seeds.

docs/speed.md calls it "the recipe".
"""

from protocol import compile_over_seeds, serve


def prepare(env, hidden, batch_size, capacity, conv, steps, seeds):
    """Compile the training of this many seeds."""
    import flashbax
    import gymnax
    import jax
    import jax.numpy as jnp
    import optax
    from flax import linen

    environment, env_params = gymnax.make(env)
    layers = [part for size in hidden for part in (linen.Dense(size), linen.relu)]
    if conv:
        layers = [
            lambda x: x.reshape(*x.shape[:-1], 10, 10, -1),
            linen.Conv(16, (3, 3), padding="VALID"),
            lambda x: linen.relu(x).reshape(*x.shape[:-3], -1),
            *layers,
        ]
    network = linen.Sequential([*layers, linen.Dense(environment.num_actions)])
    adam = optax.adam(1e-3)
    epsilon = optax.linear_schedule(1.0, 0.1, 40_000)
    buffer = flashbax.make_flat_buffer(capacity, batch_size + 1, batch_size)

    def loss(params, target_params, pairs):
        current, following = pairs.first, pairs.second
        next_value = network.apply(target_params, following["obs"]).max(1)
        target = current["reward"] + 0.99 * (1 - current["done"]) * next_value
        q = network.apply(params, current["obs"])
        q_taken = jnp.take_along_axis(q, current["action"][:, None], 1)[:, 0]
        return jnp.mean((q_taken - target) ** 2)

    def transition(obs, action, reward, done):
        return {
            "obs": obs.ravel().astype(jnp.float32),
            "action": jnp.int32(action),
            "reward": jnp.float32(reward),
            "done": jnp.bool_(done),
        }

    def step(carry, noise):
        train_state, buffer_state, obs, env_state = carry
        t, coin, random_action, (step_key, sample_key) = noise
        greedy = network.apply(train_state[0], obs.ravel()).argmax()
        action = jnp.where(coin < epsilon(t), random_action, greedy)
        next_obs, env_state, reward, done, _ = environment.step(
            step_key, env_state, action, env_params
        )
        buffer_state = buffer.add(buffer_state, transition(obs, action, reward, done))

        def learn(params, target_params, opt_state, num_updates):
            pairs = buffer.sample(buffer_state, sample_key).experience
            grads = jax.grad(loss)(params, target_params, pairs)
            param_updates, opt_state = adam.update(grads, opt_state)
            params = optax.apply_updates(params, param_updates)
            target_params = jax.lax.cond(
                (t - batch_size) % 1000 == 0, lambda: params, lambda: target_params
            )
            return params, target_params, opt_state, num_updates + 1

        train_state = jax.lax.cond(
            t >= batch_size, learn, lambda *unchanged: unchanged, *train_state
        )
        return (train_state, buffer_state, next_obs, env_state), None

    def train(key):
        params_key, reset_key, coin_key, action_key, key = jax.random.split(key, 5)
        # The random numbers are drawn ahead. That keeps this as fast as PureJaxRL,
        # whose seeds all share one stream of random numbers.
        noise = (
            jnp.arange(steps),
            jax.random.uniform(coin_key, steps),
            jax.random.randint(action_key, steps, 0, environment.num_actions),
            jax.random.split(key, (steps, 2)),
        )
        obs, env_state = environment.reset(reset_key, env_params)
        params = network.init(params_key, obs.ravel())
        train_state = params, params, adam.init(params), jnp.int32(0)
        carry = (
            train_state,
            buffer.init(transition(obs, action=0, reward=0, done=False)),
            obs,
            env_state,
        )
        params, _, _, num_updates = jax.lax.scan(step, carry, noise)[0][0]
        # The weights are returned so that XLA cannot skip the learning.
        return num_updates, params

    return compile_over_seeds(train, seeds)


serve(prepare)
