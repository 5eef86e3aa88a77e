"""What users write: the three forms of training code, `Watch`, and the ways into pytest."""
