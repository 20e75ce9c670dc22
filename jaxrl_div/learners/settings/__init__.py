"""The settings that several learners share. Checking them does not load JAX."""
