"""Checking that users' own training code resumes exactly.

Beside the user's code, where only NumPy can be counted on: `job`, `watch`, `loading`, `player`
and `state`. In the controller: `program` and `generate` say what to try, `stage` runs it, `twins`
knows what should have happened, `judge` compares, `blame` names the causes and `explain` words
them. `subject` presents all this to the engine. `life` and `snapshot` pass between the two sides.
"""
