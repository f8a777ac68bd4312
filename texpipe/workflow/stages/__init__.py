"""One function per rule. Each takes its rule's named inputs and outputs, and its settings."""
