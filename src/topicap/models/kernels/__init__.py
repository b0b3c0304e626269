"""The mechanics of speed: packed captions, shared regions, late weight gradients and cheap dropout."""
