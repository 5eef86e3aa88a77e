"""The one engine: generate programs, examine them, reduce what fails, fold what repeats."""
