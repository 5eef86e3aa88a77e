"""Each operation as source code for one framework. Adapters act and report; they never judge."""
