"""Speed-ups that the models share: packed captions, deferred weight gradients and faster operations."""
