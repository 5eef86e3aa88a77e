"""A change of a framework against its base: each program runs on both builds."""
