"""What learners learn on."""
