"""The DQN of rejax, with our network, batch and rate of updates, and no evaluation."""

from protocol import compile_over_seeds, serve


def prepare(env, hidden, batch_size, capacity, conv, steps, seeds):
    """Compile the training of this many seeds."""
    if conv:  # rejax has no convolutional network.
        return lambda: 0, float("nan")

    from flax import linen
    from rejax import DQN

    dqn = DQN.create(
        env=env,
        num_envs=1,
        num_epochs=1,
        batch_size=batch_size,
        buffer_size=capacity,
        fill_buffer=batch_size - 1,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        learning_rate=1e-3,
        target_update_freq=1000,
        polyak=0.0,
        ddqn=False,
    )
    dqn = dqn.replace(
        # `create` fixes the layers at (64, 64).
        agent=dqn.agent.clone(hidden_layer_sizes=tuple(hidden), activation=linen.relu),
        eval_callback=lambda *_: (),
    )

    def train(key):
        state = dqn.train(key)[0].q_ts
        return state.step, state.params

    return compile_over_seeds(train, seeds)


serve(prepare)
