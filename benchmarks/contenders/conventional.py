"""The conventional JAX DQN: flax, flashbax, `env.step`, and `vmap` over seeds."""

from protocol import compile_over_seeds, serve


def prepare(env, hidden, batch_size, capacity, conv, steps, seeds):
    import flashbax
    import gymnax
    import jax
    import jax.numpy as jnp
    import optax
    from flax import linen

    game, rules = gymnax.make(env)
    layers = [part for size in hidden for part in (linen.Dense(size), linen.relu)]
    if conv:
        layers = [
            lambda x: x.reshape(*x.shape[:-1], 10, 10, -1),
            linen.Conv(16, (3, 3), padding="VALID"),
            lambda x: linen.relu(x).reshape(*x.shape[:-3], -1),
            *layers,
        ]
    network = linen.Sequential([*layers, linen.Dense(game.num_actions)])
    adam = optax.adam(1e-3)
    epsilon = optax.linear_schedule(1.0, 0.1, 40_000)
    buffer = flashbax.make_flat_buffer(capacity, batch_size + 1, batch_size)

    def loss(params, target_params, pairs):
        now, after = pairs.first, pairs.second
        best = network.apply(target_params, after["obs"]).max(1)
        target = now["reward"] + 0.99 * (1 - now["done"]) * best
        q = network.apply(params, now["obs"])
        taken = jnp.take_along_axis(q, now["action"][:, None], 1)[:, 0]
        return jnp.mean((taken - target) ** 2)

    def row(obs, action, reward, done):
        return {
            "obs": obs.ravel().astype(jnp.float32),
            "action": jnp.int32(action),
            "reward": jnp.float32(reward),
            "done": jnp.bool_(done),
        }

    def step(carry, drawn):
        learner, memory, obs, world = carry
        t, coin, pick, (dynamics, sampling) = drawn
        greedy = network.apply(learner[0], obs.ravel()).argmax()
        action = jnp.where(coin < epsilon(t), pick, greedy)
        next_obs, world, reward, done, _ = game.step(dynamics, world, action, rules)
        memory = buffer.add(memory, row(obs, action, reward, done))

        def learn(params, target_params, moments, updates):
            pairs = buffer.sample(memory, sampling).experience
            grads = jax.grad(loss)(params, target_params, pairs)
            change, moments = adam.update(grads, moments)
            params = optax.apply_updates(params, change)
            target_params = jax.lax.cond(
                (t - batch_size) % 1000 == 0, lambda: params, lambda: target_params
            )
            return params, target_params, moments, updates + 1

        learner = jax.lax.cond(t >= batch_size, learn, lambda *same: same, *learner)
        return (learner, memory, next_obs, world), None

    def train(key):
        weights, start, coins, picks, key = jax.random.split(key, 5)
        # Drawn ahead, to keep up with PureJaxRL, whose seeds all share one stream.
        drawn = (
            jnp.arange(steps),
            jax.random.uniform(coins, steps),
            jax.random.randint(picks, steps, 0, game.num_actions),
            jax.random.split(key, (steps, 2)),
        )
        obs, world = game.reset(start, rules)
        params = network.init(weights, obs.ravel())
        learner = params, params, adam.init(params), jnp.int32(0)
        carry = learner, buffer.init(row(obs, 0, 0, False)), obs, world
        params, _, _, updates = jax.lax.scan(step, carry, drawn)[0][0]
        return updates, params  # returned, so that XLA cannot skip the learning

    return compile_over_seeds(train, seeds)


serve(prepare)
