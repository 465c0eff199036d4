"""The skorch net, its step, and the replay of that step as a CUDA graph."""
