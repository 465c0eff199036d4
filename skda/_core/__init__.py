"""The contract that every family of methods shares. It fits no model, and has no tuned constant."""
