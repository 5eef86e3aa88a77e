"""From a search to a verdict: settings, the canary, earlier runs, shards and the output folder."""
