"""Training a study's runs on a machine: plans, resources, progress and executors."""
