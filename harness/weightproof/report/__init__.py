"""Results as people and CI systems read them. Nothing here knows how they were obtained."""
