"""Checking that users' own training code resumes exactly. `docs/architecture.md` has a map."""
