"""The tasks that learners train on: environments, finite MDPs and their features."""
