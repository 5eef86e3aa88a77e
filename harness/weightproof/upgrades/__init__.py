"""Checkpoints that outlive a release: upgrades, golden checkpoints and bisection."""
