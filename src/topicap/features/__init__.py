"""Image features: extracting them with a backbone or a detector, importing them, and storing them."""
